"""Entra's token endpoint, and the checking of its tokens by the other services."""

import base64
import hmac
import json
import time
from secrets import token_hex
from urllib.parse import urlsplit

from devstack.azure.specs import Caller
from devstack.azure.wire import Call, Refused, Reply, Routes, timestamp
from devstack.azure.world import Json, Password, World

routes = Routes()

# Fixed, so that tokens outlive a restart of the stand-in, as they would an outage of Azure.
_SIGNING_KEY = b"perdure stand-in"
_JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_REAL_AUDIENCES = {"arm": "https://management.azure.com", "graph": "https://graph.microsoft.com"}


@routes.on("GET", r"/([^/]+)/v2\.0/\.well-known/openid-configuration")
def discover(call: Call, tenant: str) -> Reply:
    _check_tenant(call.world, tenant)
    base = f"{call.origin}/{tenant}"
    document = {
        "issuer": f"{base}/v2.0",
        "authorization_endpoint": f"{base}/oauth2/v2.0/authorize",
        "token_endpoint": f"{base}/oauth2/v2.0/token",
    }
    return Reply(200, document)


@routes.on("POST", r"/([^/]+)/oauth2/v2\.0/token")
def issue_token(call: Call, tenant: str) -> Reply:
    _check_tenant(call.world, tenant)
    if call.body.get("grant_type") != "client_credentials":
        raise Refused(400, "unsupported_grant_type", "AADSTS70003: Only client credentials are supported.")
    scope = str(call.body.get("scope", ""))
    if not scope.endswith("/.default") or " " in scope:
        raise Refused(400, "invalid_scope", "AADSTS1002012: The scope must be one resource and /.default.")
    caller = call.world.callers.get(call.client_id)
    if caller and caller.tenant_id == tenant:
        _check_caller(caller, call.body)
    else:
        check_password(call.world, call.client_id, call.body.get("client_secret"))
    now, lifetime = int(time.time()), int(call.pace.token)
    # Azurite's `--oauth basic` reads the issuer, the audience and the three times.
    claims = {
        "aud": scope.removesuffix("/.default"),
        "iss": f"https://sts.windows.net/{tenant}/",
        "iat": now - 300,
        "nbf": now - 300,
        "exp": now + lifetime,
        "appid": call.client_id,
        "tid": tenant,
        "uti": token_hex(8),
    }
    unsigned = ".".join(
        _encode(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "HS256"}, claims)
    )
    token = f"{unsigned}.{_signature(unsigned)}"
    call.world.secrets.append(token)
    lifetimes = {"expires_in": lifetime, "ext_expires_in": lifetime}
    return Reply(200, {"token_type": "Bearer", **lifetimes, "access_token": token})


def check_password(world: World, app_id: str, secret: object) -> Password:
    """The password of one of the directory's applications, if it has replicated and not expired."""
    application = world.by_app_id("application", app_id)
    if application is None or not application.visible:
        raise Refused(400, "unauthorized_client", f"AADSTS700016: No application has the id '{app_id}'.")
    password = next((each for each in application.passwords if each.secret == secret), None)
    if password is None or time.time() < password.usable_at:
        raise _wrong_secret(app_id)
    if password.body["endDateTime"] <= timestamp():
        raise _expired_secret(app_id)
    return password


def claims_of(authorization: str) -> Json | None:
    """What a token of ours says, or None for any other header."""
    unsigned, _, signature = authorization.removeprefix("Bearer ").rpartition(".")
    if not unsigned.isascii() or signature != _signature(unsigned):
        return None
    claims: Json = json.loads(base64.urlsafe_b64decode(unsigned.partition(".")[2] + "=="))
    return claims


def authenticate(call: Call) -> None:
    """Refuse a call to ARM or Graph whose token is missing, expired or meant for another service."""
    claims = claims_of(call.headers.get("Authorization", ""))
    on_arm = call.service == "arm"
    if claims is None:
        raise Refused(401, "InvalidAuthenticationToken", "The access token is missing or not valid.")
    if claims["exp"] <= time.time():
        code = "ExpiredAuthenticationToken" if on_arm else "InvalidAuthenticationToken"
        raise Refused(401, code, "The access token has expired.")
    audience = urlsplit(claims["aud"].rstrip("/"))
    # The port is left out, since a proxy in front of the stand-in has another.
    ours = audience.hostname == urlsplit(call.origin).hostname and audience.path == call.prefix
    if not ours and audience.geturl() != _REAL_AUDIENCES[call.service]:
        code = "InvalidAuthenticationTokenAudience" if on_arm else "InvalidAuthenticationToken"
        raise Refused(401, code, f"The access token is for the wrong audience, '{claims['aud']}'.")


def _check_tenant(world: World, tenant: str) -> None:
    if all(caller.tenant_id != tenant for caller in world.callers.values()):
        raise Refused(400, "invalid_request", f"AADSTS90002: Tenant '{tenant}' not found.")


def _check_caller(caller: Caller, form: Json) -> None:
    if "client_assertion" in form:
        if (form.get("client_assertion_type"), form["client_assertion"]) != (
            _JWT_BEARER,
            caller.federated_token,
        ):
            raise Refused(
                400, "invalid_client", "AADSTS70021: No federated identity record fits the assertion."
            )
    elif form.get("client_secret") != caller.client_secret:
        raise _wrong_secret(caller.client_id)
    elif caller.secret_expired:
        raise _expired_secret(caller.client_id)


def _wrong_secret(app_id: str) -> Refused:
    return Refused(401, "invalid_client", f"AADSTS7000215: Invalid client secret provided for '{app_id}'.")


def _expired_secret(app_id: str) -> Refused:
    return Refused(401, "invalid_client", f"AADSTS7000222: The client secret of '{app_id}' has expired.")


def _signature(unsigned: str) -> str:
    return _encode(hmac.digest(_SIGNING_KEY, unsigned.encode(), "sha256"))


def _encode(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")
