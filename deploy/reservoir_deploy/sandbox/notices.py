"""Telling people of requests and answers, by webhook and e-mail. The console shows them in any case."""

import smtplib
import ssl
from collections.abc import Collection
from email.message import EmailMessage
from urllib.parse import unquote, urlsplit

import msgspec

from reservoir import webhooks
from reservoir.access.users import members_of
from reservoir.project import Project
from reservoir_deploy.sandbox.model import Sandbox


def notify(project: Project, event: str, sandbox: Sandbox, to: Collection[str], text: str) -> list[str]:
    """Tell these users and groups. It returns what failed, which never undoes the event."""
    settings, name = project.settings.access, sandbox.description.name
    address = project.state.address("console")
    console = settings.url or (address and f"http://{address}")
    link = console and f"{console.rstrip('/')}/sandboxes/{name}"
    problems = []
    if settings.webhook:
        message = {
            "text": _inert(text),
            "event": event,
            "project": project.name,
            "to": sorted(to),
            "link": link,
            "sandbox": msgspec.to_builtins(sandbox),
        }
        if problem := webhooks.post(settings.webhook, message):
            problems.append(f"The webhook was not told: {problem}. Check `access.webhook`.")
    addresses = {user.email for found in members_of(project, to).values() for user in found if user.email}
    if settings.smtp and addresses:
        mail = EmailMessage()
        mail["Subject"], mail["From"] = f"Sandbox {name}: {event}", settings.mail_from
        mail["To"] = ", ".join(sorted(addresses))
        mail.set_content(f"{text}\n\n{link or ''}".strip())
        try:
            _send(settings.smtp, mail)
        except OSError as error:
            problems.append(f"The e-mail was not sent: {error}. Check `access.smtp`.")
    return problems


def _inert(text: str) -> str:
    """Chat services read `<...>` in a webhook's text as links and mentions."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _send(server: str, mail: EmailMessage) -> None:
    url, tls = urlsplit(server), ssl.create_default_context()
    host = url.hostname or ""
    if url.scheme == "smtps":
        session: smtplib.SMTP = smtplib.SMTP_SSL(
            host, url.port or 465, timeout=webhooks.PATIENCE, context=tls
        )
    else:
        session = smtplib.SMTP(host, url.port or 587, timeout=webhooks.PATIENCE)
    with session:
        if url.scheme == "smtp" and host not in ("127.0.0.1", "::1", "localhost"):
            session.starttls(context=tls)
        if url.username:
            session.login(unquote(url.username), unquote(url.password or ""))
        session.send_message(mail)
