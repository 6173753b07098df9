"""Fetches GitHub's published OpenAPI description, and checks requests and answers against it."""

import fcntl
import hashlib
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from openapi_schema_validator import OAS30Validator, oas30_format_checker

_PACKAGE = "@octokit/openapi@24.0.0"
_SHA256 = "947ca03fcac48ad091aced18dae7a94ad1a75ebcdfa5d6f82dd80b3711e37c8a"
_WEBHOOKS = ("issue-comment-created", "workflow-dispatch")
_ONLY_NULL = {"type": "object", "nullable": True, "enum": [None]}
_BLANK_BY_TYPE = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}
_BLANK_BY_FORMAT = {"date-time": "2026-01-01T00:00:00Z", "uri": "https://github.invalid/"}


class Violation(Exception):
    """A request or an answer departs from the description."""


class Description:
    """The part of the description that covers the named operations. The whole takes too long to load."""

    def __init__(self, cache, operation_ids):
        # The extract depends on this file's code too.
        key = hashlib.sha256(repr((sorted(operation_ids), Path(__file__).read_bytes())).encode()).hexdigest()[:12]
        path = cache / f"github-openapi-{key}.json"
        with (cache / "github-openapi.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                path.with_suffix(".part").write_text(json.dumps(_extract(_download(), operation_ids)))
                path.with_suffix(".part").replace(path)
        extract = json.loads(path.read_text())
        self.operations = extract["operations"]  # by operationId
        self.webhooks = extract["webhooks"]  # the schema of each event's payload

    def check_request(self, method, path, query, body):
        """Return the request's operationId and the values of its parameters, or raise Violation."""
        for name, operation in self.operations.items():
            match = re.fullmatch(operation["pattern"], path)
            if match and operation["method"] == method:
                _check_body(name, operation["body"], body)
                texts = [("path", key, unquote(text)) for key, text in match.groupdict().items()]
                texts += [("query", key, text) for key, text in parse_qsl(query, keep_blank_values=True)]
                return name, _checked_parameters(name, operation["parameters"], texts)
        raise Violation(f"{method} {path} is not in GitHub's description, or the fake has no handler for it")

    def checked_response(self, name, status, body):
        """Return the body of an answer with its required fields filled in, or raise Violation."""
        response = self.operations[name]["responses"].get(str(status))
        if response is None:
            raise Violation(f"{name} never answers {status}")
        schema = response["schema"]
        if schema:
            body = with_required_fields(schema, body)
            check(f"the answer to {name}", schema, body)
        return body

    def example(self, name, status=200):
        """Return the description's example of an operation's answer."""
        return self.operations[name]["responses"][str(status)]["example"]


def check(what, schema, value):
    """Raise Violation if the value does not fit the schema. `what` names the value in the message."""
    for error in OAS30Validator(schema, format_checker=oas30_format_checker).iter_errors(value):
        raise Violation(f"{what}: {error.json_path}: {error.message[-300:]}")


def with_required_fields(schema, value):
    """Return the value with a blank for each required field that it lacks. The description's examples lack some."""
    if isinstance(value, list):
        return [with_required_fields(schema.get("items", {}), item) for item in value]
    if not isinstance(value, dict):
        return value
    for part in schema.get("allOf", []):
        value = with_required_fields(part, value)
    properties = schema.get("properties", {})
    blanks = {key: _blank(properties.get(key, {})) for key in schema.get("required", []) if key not in value}
    return {key: with_required_fields(properties.get(key, {}), item) for key, item in (blanks | value).items()}


def _blank(schema):
    """Return the least value that fits the schema."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("nullable"):
        return None
    if schema.get("format") in _BLANK_BY_FORMAT:
        return _BLANK_BY_FORMAT[schema["format"]]
    return _BLANK_BY_TYPE.get(schema.get("type"))


def _check_body(name, described, body):
    if body is None:
        if described and described["required"]:
            raise Violation(f"{name} needs a body")
        return
    if not described:
        raise Violation(f"{name} takes no body")
    # GitHub ignores a field that it does not know, which would hide a misspelling.
    [schema] = described["schema"].get("oneOf", [described["schema"]])  # that of adding labels is a choice of one
    check(f"the body of {name}", schema | {"additionalProperties": False}, body)


def _checked_parameters(name, described, texts):
    """Return the parameters as values of their types. Each of `texts` has a location, a name and a text."""
    values = {}
    for location, key, text in texts:
        if key in values or described.get(key, {}).get("in") != location:
            raise Violation(f"{name} has no {location} parameter {key!r}, or got it twice")
        schema = described[key]["schema"]
        values[key] = _typed(text, schema.get("type"))
        check(f"parameter {key} of {name}", schema, values[key])
    missing = [key for key, parameter in described.items() if parameter.get("required") and key not in values]
    if missing:
        raise Violation(f"{name} needs {missing}")
    if values.get("per_page", 0) > 100:  # the description says so only in prose
        raise Violation(f"{name}: per_page is at most 100")
    return values


def _typed(text, json_type):
    """Convert a parameter's text. One that is not of the type stays text, which the schema then refuses."""
    if json_type == "integer" and text.isdecimal():
        return int(text)
    if json_type == "boolean" and text in ("true", "false"):
        return text == "true"
    return text


def _download():
    """Fetch the whole description from its npm package."""
    assert shutil.which("npm"), f"these tests need npm, to fetch {_PACKAGE} once"
    with tempfile.TemporaryDirectory() as folder:
        argv = ["npm", "pack", "--ignore-scripts", _PACKAGE]
        result = subprocess.run(argv, cwd=folder, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stderr
        [packed] = Path(folder).glob("*.tgz")
        assert hashlib.sha256(packed.read_bytes()).hexdigest() == _SHA256, f"{_PACKAGE} is not the pinned file"
        with tarfile.open(packed, "r|gz") as archive:
            member = next(entry for entry in archive if entry.name == "package/generated/api.github.com.json")
            return json.load(archive.extractfile(member))


def _extract(whole, operation_ids):
    """Return the named operations and the webhooks, each complete in itself."""
    components = whole["components"]
    # GitHub sends null for a fork that was deleted, though the description does not say so.
    head = components["schemas"]["pull-request"]["properties"]["head"]["properties"]
    head["repo"] = _inline(head["repo"], components) | {"nullable": True}

    operations = {}
    for template, methods in whole["paths"].items():
        for method, operation in methods.items():
            if operation.get("operationId") in operation_ids:
                operations[operation["operationId"]] = _extract_operation(template, method, operation, components)
    missing = set(operation_ids) - operations.keys()
    assert not missing, f"not in the description: {missing}"
    webhooks = {
        name: _json_content(whole["x-webhooks"][name]["post"]["requestBody"], components)["schema"]
        for name in _WEBHOOKS
    }
    return {"operations": operations, "webhooks": webhooks}


def _extract_operation(template, method, operation, components):
    """Return one operation, with a regex in place of its path template, such as /repos/{owner}/{repo}."""
    parameters = {item["name"]: item for item in _without_prose(_inline(operation["parameters"], components))}
    pattern = template
    for name, parameter in parameters.items():
        segments = ".+" if parameter.get("x-multi-segment") else "[^/]+"
        pattern = pattern.replace(f"{{{name}}}", f"(?P<{name}>{segments})")
    body = None
    if "requestBody" in operation:
        body = _json_content(operation["requestBody"], components)
    return {
        "method": method.upper(),
        "pattern": pattern,
        "parameters": parameters,
        "body": body,
        "responses": {status: _json_content(answer, components) for status, answer in operation["responses"].items()},
    }


def _json_content(message, components):
    """Return the schema and the first example of a request's or an answer's JSON."""
    message = _inline(message, components)
    content = message.get("content", {}).get("application/json", {})
    examples = (example.get("value") for example in content.get("examples", {}).values())
    return {
        "schema": _without_prose(content.get("schema")),
        "example": next(examples, None),
        "required": message.get("required", False),
    }


def _inline(node, components):
    """Replace every reference with what it names, and make the schemas mean what GitHub means by them."""
    if isinstance(node, list):
        return [_inline(item, components) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        return _inline(components[kind][name], components)
    # GitHub means `nullable` to allow null beside an enum or an allOf too. To the letter of OpenAPI it does not.
    if node.get("nullable") is True and "enum" in node:
        node = node | {"enum": [*node["enum"], None]}
    elif node.get("nullable") is True and node.keys() & {"allOf", "anyOf", "oneOf"}:
        node = {"nullable": True, "anyOf": [_ONLY_NULL, node | {"nullable": False}]}
    # A discriminator names schemas by reference, and oneOf decides the same without it.
    return {key: _inline(value, components) for key, value in node.items() if key != "discriminator"}


def _without_prose(node):
    """Drop the titles and descriptions, which are most of a schema's size. A field of such a name is a dict."""
    if isinstance(node, list):
        return [_without_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: _without_prose(value)
        for key, value in node.items()
        if key not in ("description", "title") or isinstance(value, dict)
    }
