"""Runs a GitHub workflow's jobs in order, each in a fresh clone. It knows only what our workflows use.

Usage: actions.py WORKFLOW EVENT COMMIT. ORIGIN names the repository, and APPROVED the environments that a
person approves. It prints `job NAME RESULT` for each job, and `login STAGE ACCESS` for each login.
"""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile

import yaml

workflow_file, event_name, commit = sys.argv[1:]
origin = os.environ["ORIGIN"]
shown = subprocess.run(["git", "-C", origin, "show", f"{commit}:{workflow_file}"], check=True, capture_output=True)
workflow = yaml.safe_load(shown.stdout)
home = tempfile.mkdtemp(dir=os.environ["SCRATCH"])
artifacts = f"{home}/artifacts"
event = {"pull_request": {"number": 7, "head": {"repo": {"full_name": "acme/infra"}}}}
github = {"event": event, "event_name": event_name, "ref": "refs/heads/main", "repository": "acme/infra", "token": "api-token"}


def evaluate(expression, context):
    def look_up(name):
        value = context
        for step in name.split("."):
            value = value.get(step, "") if isinstance(value, dict) else ""
        return value

    def translate(token):
        text = token[0]
        operators = {"&&": " and ", "||": " or ", "!": " not "}
        return operators.get(text, f"look_up({text!r})" if "." in text and text[0] != "'" else text)

    python = re.sub(r"'[^']*'|&&|\|\||!=|!|[\w.-]+", translate, expression).strip()
    return eval(python, {"look_up": look_up, "cancelled": lambda: False, "fromJSON": json.loads})


def expand(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context)), str(text))


def may_run(item, context, has_succeeded):
    condition = item.get("if", "True").removeprefix("${{").removesuffix("}}")
    return (has_succeeded or "cancelled()" in condition) and evaluate(condition, context)


def use(step, given, clone):
    action = step["uses"].split("@")[0]
    if action == "actions/checkout":
        depth = [] if given.get("fetch-depth") == "0" else ["--depth=1"]
        subprocess.run(["git", "clone", "-q", *depth, f"file://{origin}", clone], check=True)
        subprocess.run(["git", "-C", clone, "checkout", "-q", given.get("ref", commit)], check=True)
    elif action == "actions/upload-artifact":
        if os.path.exists(given["path"]):
            os.makedirs(f"{artifacts}/{given['name']}", exist_ok=True)
            shutil.copy(given["path"], f"{artifacts}/{given['name']}")
    elif action == "actions/download-artifact":
        for name in fnmatch.filter(os.listdir(artifacts), given["pattern"]):
            shutil.copytree(f"{artifacts}/{name}", f"{given['path']}/{name}")
    else:
        assert os.path.exists(f"{clone}/{action}/action.yml"), action
        print("login", given.get("stage", ""), given.get("access", "plan"), flush=True)


def run_job(job, context):
    temp = tempfile.mkdtemp(dir=home)
    clone = f"{temp}/clone"
    os.mkdir(clone)
    context = {**context, "runner": {"temp": temp}, "steps": {}}
    with open(f"{temp}/event", "w") as file:
        json.dump(event, file)
    has_succeeded = True
    for step in job["steps"]:
        if not may_run(step, context, has_succeeded):
            continue
        if "uses" in step:
            use(step, {name: expand(value, context) for name, value in step.get("with", {}).items()}, clone)
            continue
        open(f"{temp}/output", "w").close()
        env = {name: expand(value, context) for name, value in {**workflow["env"], **step.get("env", {})}.items()}
        env.update(
            GITHUB_ACTIONS="true", GITHUB_BASE_REF="main", GITHUB_EVENT_PATH=f"{temp}/event", GITHUB_OUTPUT=f"{temp}/output",
            GITHUB_REPOSITORY="acme/infra", GITHUB_RUN_ID="1", GITHUB_STEP_SUMMARY=f"{temp}/summary", RUNNER_TEMP=temp,
        )
        directory = step.get("working-directory", workflow["defaults"]["run"]["working-directory"])
        ran = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=f"{clone}/{directory}", env={**os.environ, **env})
        has_succeeded &= ran.returncode == 0
        with open(f"{temp}/output") as file:
            context["steps"][step.get("id")] = {"outputs": dict(line.rstrip("\n").split("=", 1) for line in file)}
    return has_succeeded, {name: expand(value, context) for name, value in job.get("outputs", {}).items()}


def matrix_of(job, context):
    matrix = job.get("strategy", {}).get("matrix", {})
    if "include" in matrix:
        return evaluate(matrix["include"][3:-2], context)
    return [{"stage": stage} for stage in matrix["stage"]] if matrix else [{}]


os.mkdir(artifacts)
ended = {}
for name, job in workflow["jobs"].items():
    needs = job.get("needs", [])
    needs = {need: ended[need] for need in ([needs] if isinstance(needs, str) else needs)}
    context = {"github": github, "needs": needs, "vars": dict(os.environ), "secrets": dict(os.environ)}
    result, outputs = "skipped", {}
    environment = job.get("environment", "")
    if may_run(job, context, all(need["result"] == "success" for need in needs.values())):
        if environment.endswith("-review") and environment not in os.environ["APPROVED"].split():
            print("job", name, "waits")
            break
        runs = [run_job(job, {**context, "matrix": entry}) for entry in matrix_of(job, context)]
        result, outputs = "success" if all(passed for passed, _ in runs) else "failure", runs[0][1]
    ended[name] = {"result": result, "outputs": outputs}
    print("job", name, result, flush=True)
sys.exit(any(job["result"] == "failure" for job in ended.values()))
