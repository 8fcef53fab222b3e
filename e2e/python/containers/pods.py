"""In place of a kubelet: runs the API server's pods as containers, with their variables, volumes, user and limits."""

import base64
import os
import re
import subprocess
from pathlib import Path

from containers.composition import Composition, Json, address, output
from containers.control_plane import Namespace


def mebibytes(quantity: str) -> int:
    return int(quantity[:-2]) * {"Mi": 1, "Gi": 1024}[quantity[-2:]]


def expand(text: str, variables: dict[str, str]) -> str:
    """As Kubernetes does: $(NAME) is an earlier variable, and $$ is $."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)


class Node:
    """Its containers join a composition's network, and are removed with it."""

    def __init__(self, namespace: Namespace, composition: Composition) -> None:
        self.composition = composition
        self.services = namespace.all("services")
        self.maps = {name: each["data"] for name, each in namespace.all("configmaps").items()}
        self.secrets = {
            name: {key: base64.b64decode(value).decode() for key, value in each["data"].items()}
            for name, each in namespace.all("secrets").items()
        }

    def start(self, pod: Json) -> str:
        """Gives the container's name."""
        spec, labels = pod["spec"], pod["metadata"]["labels"]
        (container,) = spec["containers"]
        name = f"{self.composition.project}-{len(self.composition.containers())}-{container['name']}"
        user, variables = spec["securityContext"], self.variables(container, name)
        assert not spec["enableServiceLinks"], "this node does not set the variables of Services"

        flags = [
            f"--name={name}",
            f"--label=com.docker.compose.project={self.composition.project}",
            f"--label=com.docker.compose.service=pod-{container['name']}",
            f"--network={self.composition.network}",
            "--dns=127.0.0.1",
            f"--stop-timeout={spec['terminationGracePeriodSeconds']}",
            f"--user={user['runAsUser']}:{user['runAsGroup']}",
            f"--memory={mebibytes(container['resources']['limits']['memory'])}m",
            f"--read-only={container['securityContext']['readOnlyRootFilesystem']}",
            *(f"--cap-drop={each}" for each in container["securityContext"]["capabilities"]["drop"]),
            *(f"--env={key}={value}" for key, value in variables.items()),
        ]
        for service, each in self.services.items():
            if each["spec"]["selector"].items() <= labels.items():
                flags.append(f"--network-alias={service}")
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in container["volumeMounts"]:
            folder = self.fill(self.composition.folder / name / mount["name"], volumes[mount["name"]], user["fsGroup"])
            flags.append(f"--volume={folder}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}")

        words = [expand(word, variables) for word in container.get("command", []) + container["args"]]
        if "command" in container:
            flags.append(f"--entrypoint={words.pop(0)}")
        output("docker", "run", "--detach", *flags, container["image"], *words)
        return name

    def finish(self, pod: Json) -> None:
        name = self.start(pod)
        status = output("docker", "wait", name).strip()
        assert status == "0", subprocess.run(["docker", "logs", name], capture_output=True, text=True, check=False)

    def variables(self, container: Json, name: str) -> dict[str, str]:
        variables: dict[str, str] = {}
        for source in container.get("envFrom", []):
            variables |= self.secrets[source["secretRef"]["name"]]
        for each in container["env"]:
            match each:
                case {"valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}:
                    variables[each["name"]] = self.secrets[secret][key]
                case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                    # A container has no address until it starts. Its name leads to the same place.
                    variables[each["name"]] = name
                case _:
                    variables[each["name"]] = expand(each["value"], variables)
        return variables

    def fill(self, folder: Path, volume: Json, group: int) -> Path:
        folder.mkdir(parents=True)
        folder.chmod(0o777)
        if source := volume.get("secret") or volume.get("configMap"):
            keys = self.secrets[source["secretName"]] if "secret" in volume else self.maps[source["name"]]
            for item in source.get("items") or [{"key": key, "path": key} for key in keys]:
                (folder / item["path"]).write_text(keys[item["key"]])
                (folder / item["path"]).chmod(source["defaultMode"])
                os.chown(folder / item["path"], 0, group)
        return folder


def passes(pod: Json, name: str, probe: str) -> bool:
    """Makes one of a pod's probes. Like a kubelet, it does not verify the certificate."""
    (container,) = pod["spec"]["containers"]
    get = container[probe]["httpGet"]
    (port,) = (each["containerPort"] for each in container["ports"] if each["name"] == get["port"])
    url = f"{get['scheme'].lower()}://{address(name)}:{port}{get['path']}"
    command = ["curl", "--fail", "--insecure", "--noproxy", "*", "--max-time", "10", url]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
