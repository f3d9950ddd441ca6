"""Looks a TPU up by name, with GET requests to the metadata server and the Cloud TPU API. The token stays in here."""

import json
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

_API = "https://tpu.googleapis.com/"
_LARGEST_REPLY = 4 << 20


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _get(url: str, headers: dict[str, str], timeout: float) -> str:
    is_metadata = "Metadata-Flavor" in headers
    if not url.startswith(("http://", "https://")):
        raise ValueError("the address is not an HTTP URL")
    opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({} if is_metadata else None))
    with opener.open(urllib.request.Request(url, headers=headers), timeout=timeout) as reply:
        if is_metadata and reply.headers.get("Metadata-Flavor") != "Google":
            raise ValueError("what answers is not Google's metadata server")
        return str(reply.read(_LARGEST_REPLY).decode(errors="replace"))


def look_up(job: dict[str, Any], node: dict[str, Any]) -> None:
    """Fills in `node` as it goes; its `stage` is empty only if all went well."""

    def metadata(path: str) -> str:
        url = f"http://{job['metadata_host']}/computeMetadata/v1/{path}"
        return _get(url, {"Metadata-Flavor": "Google"}, job["timeout"]).strip()

    try:
        node["stage"] = "metadata"
        node["project"] = job["project"] or metadata("project/project-id")
        node["zone"] = job["zone"] or metadata("instance/zone").rpartition("/")[2]
        if not job["name"]:
            node["stage"] = ""
            return
        node["stage"] = "token"
        token = json.loads(metadata("instance/service-accounts/default/token"))["access_token"]
        if not (token.isascii() and token.isprintable()):  # else http.client would quote it in its error
            raise ValueError("the token is malformed")
        node["stage"], root = "api", _API
        if template := job["discovery_url"]:
            service = json.loads(
                _get(template.replace("{api}", "tpu").replace("{apiVersion}", "v1"), {}, job["timeout"])
            )
            root = service["rootUrl"] + service.get("servicePath", "")
        project, zone, name = (
            urllib.parse.quote(part, safe="") for part in (node["project"], node["zone"], job["name"])
        )
        url = f"{root}v1/projects/{project}/locations/{zone}/nodes/{name}"
        found = json.loads(_get(url, {"Authorization": f"Bearer {token}"}, job["timeout"]).replace(token, ""))
        places = found.get("networkEndpoints") or [found] * ("ipAddress" in found)
        node["endpoints"] = [f"{place.get('ipAddress', '')}:{place.get('port', 8470)}" for place in places]
        node["version"] = str(found.get("tensorflowVersion") or found.get("runtimeVersion", ""))
        node |= {"state": str(found.get("state", "")), "health": str(found.get("health", "")), "stage": ""}
    except urllib.error.HTTPError as error:  # its text is the server's, and could echo the request
        node |= {"status": error.code, "detail": f"HTTP status {error.code}"}
    except OSError as error:
        cause = getattr(error, "reason", error)
        node["detail"] = str(getattr(cause, "strerror", None) or cause)
    except Exception as error:
        node["detail"] = str(error) if type(error) is ValueError else "its reply could not be understood"
