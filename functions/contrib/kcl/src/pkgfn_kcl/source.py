"""Gets the program's files: inline, from the fetched tree, from Git or from a registry."""

import base64
import io
import tarfile
from pathlib import Path
from typing import Any

from pkgfn_sdk import Failure, File, Link, Request, Tree, clean_path, write_tree

from . import registry

MAX_SOURCE_BYTES = 256 << 20


def write(request: Request, folder: Path) -> None:
    """Makes the folder, with the source in it."""
    options = request.options
    if "inline" in options:
        tree: Tree = {"main.k": File(options["inline"].encode())}
    elif "git" in options:
        tree = _unpack([_git_archive(request, options["git"], folder.with_name("git"))])
    elif "oci" in options:
        layers = registry.pull(request, options["oci"]["image"], _secret(request, options["oci"]), MAX_SOURCE_BYTES)
        tree = _unpack(layers)
    else:
        tree = request.tree
    write_tree(tree, folder)


def _secret(request: Request, source: dict[str, Any]) -> dict[str, bytes]:
    return request.secret(source["secretRef"]["name"]) if "secretRef" in source else {}


def _git_archive(request: Request, source: dict[str, Any], folder: Path) -> bytes:
    folder.mkdir()
    network, secret = request.call.network, _secret(request, source)
    settings = {"http.followRedirects": "false"} if secret else {}
    if secret:
        if not source["url"].startswith("https://"):
            raise Failure(f"the password in Secret `{source['secretRef']['name']}` is sent only to an https:// URL")
        login = base64.b64encode(secret.get("username", b"") + b":" + secret.get("password", b"")).decode()
        settings["http.extraHeader"] = f"Authorization: Basic {login}"
    if network.ca_certificates:
        (folder / "roots.pem").write_bytes(registry.system_roots() + network.ca_certificates)
        settings["http.sslCAInfo"] = str(folder / "roots.pem")
    settings |= {f"http.https://{host}/.sslVerify": "false" for host in network.skip_tls_verify_hosts}
    # Settings go in the environment, where other users cannot list them.
    env = {"GIT_ALLOW_PROTOCOL": "http:https", "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}
    env |= {"GIT_CONFIG_COUNT": str(len(settings)), **registry.proxy_settings(network)}
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}

    def git(*arguments: str) -> bytes:
        try:
            finished = request.run(["git", *arguments], folder=folder, env=env)
        except FileNotFoundError:
            raise Failure("the program `git` is not on PATH", help="install it where this function runs") from None
        if finished.returncode:
            raise Failure(f"git: {finished.stderr.decode(errors='replace').strip()}")
        return finished.stdout

    git("init", "--quiet", "--bare")
    git("fetch", "--quiet", "--depth=1", "--end-of-options", source["url"], source["ref"])
    return git("archive", "--format=tar.gz", "FETCH_HEAD")


def _unpack(archives: list[bytes]) -> Tree:
    """One tree, in which a later archive's files replace an earlier one's."""
    tree: Tree = {}
    size = 0
    try:
        for archive in archives:
            with tarfile.open(fileobj=io.BytesIO(archive)) as members:
                for member in members:
                    # A hard link states no size, but is written as a copy of its target.
                    linked = tree[clean_path(member.linkname)] if member.islnk() else None
                    size += tarfile.BLOCKSIZE + (len(linked.data) if isinstance(linked, File) else member.size)
                    if size > MAX_SOURCE_BYTES:
                        raise Failure(f"the source unpacks to more than {MAX_SOURCE_BYTES >> 20} MiB")
                    if linked:
                        tree[clean_path(member.name)] = linked
                    elif member.issym():
                        tree[clean_path(member.name)] = Link(member.linkname)
                    elif content := members.extractfile(member):
                        tree[clean_path(member.name)] = File(content.read())
    except (tarfile.TarError, EOFError, KeyError, OSError) as error:
        raise Failure(f"the source is not a whole tar archive: {error}") from None
    return tree
