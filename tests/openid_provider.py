"""An OpenID Connect provider on loopback. It signs in whoever `claims` describes, with no questions."""

import base64
import secrets
import time
from typing import Annotated
from urllib.parse import urlencode

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from fastapi import FastAPI, Form, Header, HTTPException, Request
from fastapi.responses import RedirectResponse
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet

CLIENT, SECRET = "reservoir", "client-secret"


class OpenIdProvider:
    def __init__(self):
        self.url = None
        self.claims = {}
        self.key = self.signing_key = new_key()
        self._asked = {}
        self.app = FastAPI()
        self.app.get("/.well-known/openid-configuration")(self._configuration)
        self.app.get("/keys")(self._keys)
        self.app.get("/authorize")(self._authorize)
        self.app.post("/token")(self._token)

    def _configuration(self):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["ES256"],
        }

    def _keys(self):
        return KeySet([self.key]).as_dict(private=False)

    def _authorize(self, request: Request):
        asked = self._asked[code := secrets.token_hex(8)] = dict(request.query_params)
        return RedirectResponse(
            f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
        )

    def _token(
        self,
        code: Annotated[str, Form()],
        code_verifier: Annotated[str, Form()],
        authorization: Annotated[str, Header()],
    ):
        asked = self._asked.pop(code)
        client = base64.b64decode(authorization.split()[1]).decode()
        if (
            client != f"{CLIENT}:{SECRET}"
            or create_s256_code_challenge(code_verifier) != asked["code_challenge"]
        ):
            raise HTTPException(400)
        now = int(time.time())
        usual = {"iss": self.url, "aud": CLIENT, "iat": now, "exp": now + 600, "nonce": asked["nonce"]}
        signed = jwt.encode({"alg": "ES256", "kid": "only"}, usual | self.claims, self.signing_key)
        return {"access_token": "unused", "token_type": "Bearer", "id_token": signed}


def new_key():
    return ECKey.generate_key("P-256", {"kid": "only"})
