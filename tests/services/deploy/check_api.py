"""Holds a running `jobtab demo` against its own OpenAPI description and event schema.

Usage: check_api.py HOST:PORT ADMIN_TOKEN. It changes the demo's ledger.
"""

import http.client
import json
import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

import jsonschema
import openapi_spec_validator

Json = Any
Validator = jsonschema.Draft202012Validator
MINUTE = int(time.time()) // 60 * 60 - 600
RUN = {"namespace": "ads", "job": "described", "run": "1"}


def rfc3339(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class Api:
    """Calls the daemon, checks each answer, and notes what of the description it has seen."""

    def __init__(self, address: str, token: str) -> None:
        self.address, self.token = address, token
        self.description = json.loads(self.request("get", "/api/v1/openapi.json")[1])
        self.succeeded: set[str] = set()
        self.parameters: set[tuple[str, str]] = set()
        self.fields: set[int] = set()

    def request(
        self, method: str, target: str, body: bytes | None = None, headers: Json = None
    ) -> tuple[http.client.HTTPResponse, bytes]:
        connection = http.client.HTTPConnection(self.address)
        token = {"authorization": f"Bearer {self.token}"}
        connection.request(method.upper(), target, body, token | (headers or {}))
        response = connection.getresponse()
        return response, response.read()

    def operations(self) -> Iterator[tuple[str, str, Json]]:
        for path, methods in self.description["paths"].items():
            for method, operation in methods.items():
                yield method, path, operation

    def resolve(self, node: Json) -> Json:
        if "$ref" not in node:
            return node
        _, _, section, name = node["$ref"].split("/")
        return self.description["components"][section][name]

    def validate(self, value: Json, schema: Json) -> None:
        whole = schema | {"components": self.description["components"]}
        Validator(whole, format_checker=Validator.FORMAT_CHECKER).validate(value)

    def properties(self, schema: Json) -> dict[str, Json]:
        schema = self.resolve(schema)
        found = dict(schema.get("properties", {}))
        for part in schema.get("allOf", []) + schema.get("anyOf", []):
            found |= self.properties(part)
        return found

    def note_fields(self, value: Json, schema: Json) -> None:
        """The schemas are open, for later versions' sake, so a validator passes unknown fields."""
        if isinstance(value, list):
            for item in value:
                self.note_fields(item, self.resolve(schema)["items"])
        elif isinstance(value, dict) and (described := self.properties(schema)):
            for name, field in value.items():
                assert name in described, f"{name} is not described, among {list(described)}"
                if field is not None and field != []:
                    self.fields.add(id(described[name]))
                    self.note_fields(field, described[name])

    def call(
        self,
        name: str,
        expect: int | None = 200,
        body: Json = None,
        headers: Json = None,
        **given: Json,
    ) -> Json:
        method, path, operation = next(o for o in self.operations() if o[2]["operationId"] == name)
        described = {p["name"]: p for p in map(self.resolve, operation.get("parameters", []))}
        if expect == 200:
            for key, value in given.items():
                self.validate(value, described[key]["schema"])
                self.parameters.add((name, key))
        query = {k: json.dumps(v) if isinstance(v, bool) else v for k, v in given.items()}
        target = f"{path.replace('{id}', query.pop('id', 'none'))}?{urlencode(query)}"
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        response, content = self.request(method, target, body, headers)
        assert expect in (None, response.status), f"{target}: {response.status} {content[:300]!r}"
        if response.status == 200:
            self.succeeded.add(name)
        media = response.headers.get_content_type()
        described_answer = operation["responses"][str(response.status)]["content"][media]
        if media != "application/json":
            return content
        answer = json.loads(content)
        self.validate(answer, described_answer["schema"])
        self.note_fields(answer, described_answer["schema"])
        return answer


def examples() -> list[Json]:
    """One of each type, which together make a run that has every figure."""
    start, stop = {"ts": rfc3339(MINUTE)}, {"ts": rfc3339(MINUTE + 120)}
    size = {"cpus": 2, "memory_bytes": 2**30, "gpus": 1}
    names = ["input", "useful", "shuffle", "spill", "output", "published", "memory_used"]
    counters: Json = {f"{name}_bytes": 2**24 for name in names}
    counters |= {"output_files": 2, "output_records": 9, "cpu_used_seconds": 1.5}
    machine = {"instance_type": "m5.large", "region": "us-east-1", "capacity": "spot"}
    machine |= {"hourly_rate": 6, "spot_hourly_rate": 6, "pro_rata": False, "nested": False}
    flags = {"version": "v1", "resumed": False, "backfill": False, "continuous": False}
    worker, task = (
        RUN | {"host": "h", "worker": "w"},
        RUN | {"host": "h", "task": "t", "attempt": 1},
    )
    # Half of the worker is idle, so that the run waits for its one task.
    half = size | {"cpus": 1}
    charge = {"id": "c", "kind": "network", "amount": 2, "until": stop["ts"]}
    events: dict[str, Json] = {
        "host_info": start | {"host": "h"} | machine | size,
        "host_up": start | {"host": "h"} | machine | size,
        "host_down": stop | {"host": "h"},
        "run_start": start | RUN | flags,
        "worker_start": start | worker | size,
        "task_start": start | task | half | {"worker": "w", "stage": "s", "submitted_at": MINUTE},
        "counters": stop | task | {"worker": "w"} | counters,
        "dataset_read": start | RUN | {"id": "r", "dataset": "d", "stage": "s", "input_bytes": 5},
        "caveat": start | RUN | {"text": "made up"},
        "task_stop": stop | task | {"status": "succeeded"} | counters,
        "worker_stop": stop | worker | counters,
        "run_end": stop | RUN | {"status": "succeeded", "counters_doubtful": False} | counters,
        "outputs_deleted": stop | RUN,
        "charge": start | RUN | charge,
        "heartbeat": start,
    }
    return [{"type": kind} | fields for kind, fields in events.items()]


def variants(event: Json) -> Iterator[Json]:
    """The event with each field left out, and at and beyond its limits."""
    texts = ["", "x", "x" * 512, "x" * 513, "x" * 2049, "__x", "(other)", "volume", "aborted"]
    numbers = [-1, 0, 65_536, 65_537, 10**6, 10**6 + 1, -(10**9), 10**9, 10**9 + 1, 2**62, 2**63]
    no_offset = rfc3339(MINUTE)[:-1]
    times = [no_offset, f"{no_offset}.5+00:05", "1999-12-31T23:59:59Z", 5, MINUTE * 1000]
    for name, value in event.items():
        yield {key: kept for key, kept in event.items() if key != name}
        others: list[Json] = texts if isinstance(value, str) else numbers
        if name in ("ts", "until", "submitted_at"):
            others = times
        elif isinstance(value, bool):
            others = [True, "maybe"]
        yield from (event | {name: other} for other in [*others, []])


def check_event_schema(api: Api) -> None:
    schema = api.call("getEventSchema")
    Validator.check_schema(schema)
    assert api.description["components"]["schemas"]["Event"] == schema
    described = {kind["title"]: set(kind["properties"]) for kind in schema["oneOf"]}
    assert described == {event["type"]: set(event) for event in examples()}
    validator = Validator(schema)
    for example in examples():
        assert not validator.is_valid(example | {"input_byte": 1})
        events = list(variants(example))
        answer = api.call("sendEvents", None, "\n".join(map(json.dumps, events)).encode())
        refused = {error["line"]: error["reason"] for error in answer["errors"]}
        for line, event in enumerate(events, 1):
            assert validator.is_valid(event) == (line not in refused), (event, refused.get(line))


def call_the_runs(api: Api) -> None:
    assert api.call("sendEvents", body=examples())["rejected"] == 0
    by_the_unit = RUN | {"host": "unknown", "task": "u", "ts": MINUTE + 60}
    api.call("sendEvents", body=by_the_unit | {"type": "task_start"})
    ours = api.call("listRuns", **RUN)["runs"][0]["id"]
    page = api.call("listRuns", limit=30)
    api.call("listRuns", limit=1, cursor=page["next"])
    for run in {run["job"]: run["id"] for run in page["runs"]}.values():
        api.call("getRun", id=run)
        api.call("listRunSlots", id=run, limit=5)
    api.call("getRun", id=ours)
    api.call("listRunSlots", id=ours, cursor=api.call("listRunSlots", id=ours, limit=1)["next"])
    api.call("compareRun", 404, id=ours)


def call_the_jobs(api: Api) -> None:
    api.call("listJobs", cursor=api.call("listJobs", limit=1)["next"], window="day")
    api.call("listAlerts", cursor=api.call("listAlerts", limit=1)["next"])
    for alert in api.call("listAlerts")["alerts"]:
        api.call("compareRun", id=alert["run_id"], baseline=alert["baseline_run_id"])
        page = api.call("getJob", id=alert["job_id"], window="month", limit=2)
        api.call("getJob", id=alert["job_id"], cursor=page["next"])
    [firing] = api.call("listAlerts", namespace="ads", job="click-rollup", firing=True)["alerts"]
    jobs = api.call("listJobs", namespace="ads", job="click-rollup", firing=True, watched=True)
    assert [job["id"] for job in jobs["jobs"]] == [firing["job_id"]]
    assert api.call("excludeRun", id=firing["run_id"])["backfill"]


def call_the_costs(api: Api) -> None:
    today = rfc3339(MINUTE)[:10]
    for report in ("getCostsByNamespace", "getCostsByDepartment"):
        api.call(report, window="week", end=rfc3339(MINUTE), share_idle=True)
        api.call(report, month=today[:7], department="growth")
        api.call(report, namespace="ads", **{"from": today, "to": today})
        assert b"," in api.call(report, format="csv", per_bucket=True)
    api.call("listPrices", cursor=api.call("listPrices", limit=1)["next"], at=today)
    api.call("listPrices", estimated=True)
    api.call("listPrices", host="h")
    api.call("listPrices", host="h", instance_type="m5.large", region="us-east-1", capacity="spot")
    api.call("reprice", since=today, dry_run=True)


def call_the_rest(api: Api) -> None:
    started = {"runId": "1", "runName": "a", "event": "started", "utcTime": rfc3339(MINUTE)}
    hints = {"instance_type": "m5.large", "region": "us-east-1", "capacity": "spot"}
    api.call("sendNextflowWeblog", body=started, namespace="genomics", job="p", **hints)
    api.call("sendNextflowWeblog", 400, {})
    api.call("sendEvents", 400, b'{}\n{"type": "\xff"}')
    api.call("sendEvents", 400, b"damaged", {"content-encoding": "gzip"})
    api.call("sendEvents", 415, b"{}", {"content-encoding": "br"})
    api.call("listRejects", cursor=api.call("listRejects", limit=1)["next"])
    api.call("forgetRun", id=api.call("listRuns", **RUN)["runs"][0]["id"])
    api.call("backUp")
    for name in ("Digest", "Metrics", "Health", "Readiness", "Description"):
        api.call(f"get{name}")
    for _, _, operation in api.operations():
        name, statuses = operation["operationId"], operation["responses"]
        if "401" in statuses:
            api.call(name, 401, headers={"authorization": "Bearer an-unknown-token"})
        if "404" in statuses:
            api.call(name, 404)
        if "400" in statuses and name != "sendEvents":
            api.call(name, 400, limit=0)


def check_coverage(api: Api) -> None:
    for _, _, operation in api.operations():
        name = operation["operationId"]
        assert name in api.succeeded, f"{name} was not called"
        for parameter in map(api.resolve, operation.get("parameters", [])):
            assert (name, parameter["name"]) in api.parameters, (name, parameter["name"])
    unseen = {
        f"{name}.{field}"
        for name, schema in api.description["components"]["schemas"].items()
        for field, described in schema.get("properties", {}).items()
        if id(described) not in api.fields
    }
    # The demo has no alert on a stage, and its prices cannot be changed.
    out_of_reach = ("Alert.stage", "Moved.", "Repricing.jobs", "Repricing.namespaces")
    assert [field for field in unseen if not field.startswith(out_of_reach)] == [], unseen


def main() -> None:
    api = Api(*sys.argv[1:])
    openapi_spec_validator.validate(api.description)
    call_the_runs(api)
    call_the_jobs(api)
    call_the_costs(api)
    call_the_rest(api)
    check_event_schema(api)
    check_coverage(api)


if __name__ == "__main__":
    main()
