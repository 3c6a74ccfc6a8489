"""Pulls the layers of one OCI artifact."""

import base64
import hashlib
import http.client
import json
import os
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

from pkgfn_sdk import Failure, Request

REFERENCE = re.compile(
    r"(?:oci://)?(?P<host>[\w.-]+(?::\d+)?)/(?P<name>[a-z0-9][a-z0-9._/-]*)"
    r"(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?"
)
MANIFEST_TYPES = "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"
TIMEOUT_SECONDS = 30
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def pull(request: Request, image: str, secret: dict[str, bytes], most_bytes: int) -> list[bytes]:
    """Each layer, checked against its digest."""
    reference = REFERENCE.fullmatch(image)
    if not reference:
        raise Failure("`oci.image` is not an image reference", help="write it as HOST/NAME:TAG or HOST/NAME@DIGEST")
    try:
        session = _Session(request, reference["host"], reference["name"], secret, most_bytes)
        manifest = session.get("manifests", reference["digest"] or reference["tag"] or "latest")
        return [session.get("blobs", layer["digest"]) for layer in json.loads(manifest)["layers"]]
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"pulling {image}: {error}") from None
    except (ValueError, KeyError, TypeError):
        raise Failure(f"pulling {image}: the Secret, or the registry's answer, has the wrong form") from None


def system_roots() -> bytes:
    """The machine's trusted certificates."""
    path = ssl.get_default_verify_paths().cafile
    return Path(path).read_bytes() + b"\n" if path else b""


def proxy_settings(network: Any) -> dict[str, str]:
    """The administrator's proxies, or else the server's own, as environment variables."""
    names = ("http_proxy", "https_proxy", "no_proxy")
    settings = {name: getattr(network, name) or os.environ.get(name) or os.environ.get(name.upper()) for name in names}
    return {name: value for name, value in settings.items() if value}


class _Session:
    def __init__(self, request: Request, host: str, name: str, secret: dict[str, bytes], most_bytes: int) -> None:
        network, hostname = request.call.network, host.partition(":")[0]
        is_local = hostname in LOOPBACK
        server = "registry-1.docker.io" if host == "docker.io" else host
        self.request, self.bytes_left = request, most_bytes
        self.base = f"{'http' if is_local else 'https'}://{server}/v2/{name}"
        self.login, self.authorization = _login(secret, host), ""
        tls = ssl.create_default_context()
        if network.ca_certificates:
            tls.load_verify_locations(cadata=network.ca_certificates.decode())
        if {host, hostname} & set(network.skip_tls_verify_hosts):
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        proxies = {name.removesuffix("_proxy"): url for name, url in proxy_settings(network).items()}
        bypassed = [part.strip().lstrip(".") for part in proxies.pop("no", "").split(",")]
        is_direct = is_local or any(part == "*" or f".{hostname}".endswith(f".{part}") for part in bypassed)
        self.has_http_proxy = "http" in proxies and not is_direct
        # Only these handlers: the default ones would also open `file:` URLs that a registry names.
        self.opener = urllib.request.OpenerDirector()
        for handler in (
            urllib.request.ProxyHandler({} if is_direct else proxies),
            urllib.request.HTTPHandler(),
            urllib.request.HTTPSHandler(context=tls),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
            urllib.request.UnknownHandler(),
        ):
            self.opener.add_handler(handler)

    def get(self, kind: str, reference: str) -> bytes:
        url = f"{self.base}/{kind}/{urllib.parse.quote(reference, safe=':')}"
        try:
            data = self._read(url, self.authorization)
        except urllib.error.HTTPError as error:
            if error.code != http.HTTPStatus.UNAUTHORIZED or self.authorization or error.url != url:
                raise
            self.authorization = self._answer(error.headers.get("WWW-Authenticate", ""))
            data = self._read(url, self.authorization)
        if (kind == "blobs" or ":" in reference) and reference != f"sha256:{hashlib.sha256(data).hexdigest()}":
            raise Failure(f"the registry's content does not match the digest {reference}")
        return data

    def _answer(self, challenge: str) -> str:
        if not challenge.lower().startswith("bearer "):
            return self.login
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = fields.pop("realm")
        answer = json.loads(self._read(f"{realm}?{urllib.parse.urlencode(fields)}", self.login))
        return f"Bearer {answer.get('token') or answer['access_token']}"

    def _read(self, url: str, authorization: str) -> bytes:
        query = urllib.request.Request(url, headers={"Accept": MANIFEST_TYPES})
        if authorization:
            if self.login:
                self._check_confidential(url)
            # A redirect may lead to another host, which must not get the credentials.
            query.add_unredirected_header("Authorization", authorization)
        pieces = []
        with self.opener.open(query, timeout=TIMEOUT_SECONDS) as answer:
            while piece := answer.read1(1 << 20):
                self.request.check_active()
                self.bytes_left -= len(piece)
                if self.bytes_left < 0:
                    raise Failure("the module is too large")
                pieces.append(piece)
        return b"".join(pieces)

    def _check_confidential(self, url: str) -> None:
        """Fails unless a credential may go to this URL."""
        parts = urllib.parse.urlsplit(url)
        host = f"{parts.hostname}:{parts.port or 80}"
        listed = os.environ.get("PKGFN_PLAIN_HTTP_HOSTS", "").lower().replace(",", " ").split()
        stays_here = parts.hostname in LOOPBACK and not self.has_http_proxy
        if parts.scheme != "https" and not stays_here and not {host, parts.hostname} & set(listed):
            raise Failure(
                f"{host} would get credentials without TLS",
                help="serve it over HTTPS, or have an administrator list it in PKGFN_PLAIN_HTTP_HOSTS",
            )


def _login(secret: dict[str, bytes], host: str) -> str:
    """The Basic authorization for a host, or nothing."""
    pair = secret["username"] + b":" + secret["password"] if "username" in secret else b""
    for server, entry in json.loads(secret.get(".dockerconfigjson", b"{}")).get("auths", {}).items():
        if server.split("://")[-1].split("/")[0].removeprefix("index.") == host:
            pair = base64.b64decode(entry.get("auth", "")) or f"{entry['username']}:{entry['password']}".encode()
    return f"Basic {base64.b64encode(pair).decode()}" if pair else ""
