"""Posts a report on the merge request, or updates the one that this token posted before."""

import itertools
import json
import os
import sys
import urllib.request
from pathlib import Path
from typing import Any


def call(method: str, path: str, body: object = None) -> Any:
    request = urllib.request.Request(
        os.environ["CI_API_V4_URL"] + path,
        json.dumps(body).encode() if body else None,
        {"PRIVATE-TOKEN": os.environ["HUBSPOKE_GITLAB_TOKEN"], "Content-Type": "application/json"},
        method=method,
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def post(report: str) -> None:
    project, number = os.environ["CI_MERGE_REQUEST_PROJECT_ID"], os.environ["CI_MERGE_REQUEST_IID"]
    notes = f"/projects/{project}/merge_requests/{number}/notes"
    marker, me = report.splitlines()[0], call("GET", "/user")["id"]
    pages = (call("GET", f"{notes}?per_page=100&page={page}") for page in itertools.count(1))
    for note in itertools.chain.from_iterable(itertools.takewhile(bool, pages)):
        if note["author"]["id"] == me and note["body"].startswith(marker):
            call("PUT", f"{notes}/{note['id']}", {"body": report})
            return
    call("POST", notes, {"body": report})


if __name__ == "__main__":
    post(Path(sys.argv[1]).read_text(encoding="utf-8"))
