import logging
import socket

import psutil
import pytest
from fastapi import APIRouter, Request

from registry_support import Api, code, serving
from reservoir.errors import ReservoirError, Unavailable
from reservoir.web import BODY_LIMIT, create_app, serve

TOKEN = "s3cret-token"
SIGNED = {"Authorization": f"Bearer {TOKEN}"}
private, public = APIRouter(), APIRouter()


@public.get("/")
def welcome():
    return "welcome"


@private.post("/")
async def measure(request: Request):
    return len(await request.body())


@private.get("/fail")
def fail(passing: bool):
    raise (Unavailable if passing else ReservoirError)("It broke.")


@pytest.fixture(scope="module")
def web():
    app = create_app(TOKEN, [private], public=[public])
    with serving(lambda duty: serve(app, duty)) as address, Api(f"http://{address}") as client:
        yield client


def test_the_token_works_as_bearer_or_as_anyones_password(web):
    assert web.post("/", headers=SIGNED).json() == 0
    assert web.post("/", auth=("anyone", TOKEN)).json() == 0


def test_a_client_that_offers_http_2_keeps_its_body(web):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    assert web.post("/", headers=SIGNED | offer, content=b"hello").json() == 5


@pytest.mark.parametrize(
    "offered", ["", "Bearer", "Bearer s3cret", f"Bearer {TOKEN}x", "Bearer é", "Basic a", "Basic /w==", TOKEN]
)
def test_anything_else_is_refused(web, offered):
    assert code(web.post("/", headers={"Authorization": offered.encode()})) == 401


def test_only_the_public_route_and_method_are_open(web):
    assert web.get("/").json() == "welcome"
    assert [code(each) for each in (web.post("/"), web.get("/fail"), web.get("/absent"))] == [401] * 3


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json"])
def test_there_are_no_documentation_pages(web, path):
    assert code(web.get(path, headers=SIGNED)) == 404


def test_errors_have_one_shape_and_do_not_repeat_input(web):
    assert web.get("/fail?passing=no", headers=SIGNED).json() == {"error_code": 400, "message": "It broke."}
    assert code(web.get("/fail?passing=yes", headers=SIGNED)) == 503
    invalid = web.get("/fail?passing=hunter2", headers=SIGNED)
    assert code(invalid) == 422
    assert "passing" in invalid.text and "hunter2" not in invalid.text


def test_a_body_past_the_limit_is_refused_whether_or_not_its_length_is_declared(web):
    body = bytes(BODY_LIMIT)
    assert web.post("/", content=body, headers=SIGNED).json() == BODY_LIMIT
    assert f"{BODY_LIMIT:,}" in web.post("/", content=body + b"x", headers=SIGNED).json()["message"]
    assert code(web.post("/", content=iter([body, b"x"]), headers=SIGNED)) == 413


def test_accepted_connections_send_without_delay(web):
    with web.stream("GET", "/") as response:
        ours = response.extensions["network_stream"].get_extra_info("client_addr")
        [accepted] = [each.fd for each in psutil.Process().net_connections() if each.raddr == ours]
        with socket.fromfd(accepted, socket.AF_INET, socket.SOCK_STREAM) as connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_token_in_a_url_is_not_logged(web, caplog):
    caplog.set_level(logging.DEBUG, "httpx2")  # a webhook in an earlier test may have silenced it
    with caplog.at_level(logging.DEBUG):
        assert web.get(f"/?token={TOKEN}").is_success
    assert {each.name for each in caplog.records if TOKEN in each.getMessage()} == {"httpx2"}  # the client
