"""A real single-node Apache Kafka from Maven Central's jars. It needs Java 17 and Maven, and no Docker.

python scripts/broker.py [--port 9092]
"""

import argparse
import base64
import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

KAFKA = "4.3.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stream-perc-broker"
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{release}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.4</version>
    </dependency>
  </dependencies>
</project>
"""
SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "2",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.segment.delete.delay.ms": "1000",
    # After a kill, the node may register again only once its old session has run out.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "4000",
}


class NoBroker(Exception):
    """A broker cannot be started on this machine."""


def jars(release: str = KAFKA) -> Path:
    """The folder of Kafka's jars, which are downloaded on first use."""
    if not _runs("java", "--version"):
        raise NoBroker("Kafka needs Java 17 or later, and `java` is not on the PATH or does not run")
    folder = CACHE / release
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "jars").exists():
            _download(release, folder)
    return folder / "jars"


def _runs(*command: str) -> bool:
    return bool(shutil.which(command[0])) and not subprocess.run(command, capture_output=True).returncode


def _download(release: str, folder: Path) -> None:
    if not shutil.which("mvn"):
        raise NoBroker("Kafka's jars are fetched with Maven, and `mvn` is not on the PATH")
    print(f"Downloading Apache Kafka {release} into {folder}", file=sys.stderr)
    (folder / "pom.xml").write_text(POM.format(release=release))
    command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=partial"]
    maven = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if maven.returncode:
        raise NoBroker(f"Maven could not fetch Kafka:\n{maven.stdout[-2000:]}{maven.stderr[-2000:]}")
    (folder / "partial").rename(folder / "jars")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _listens(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


class Server:
    """A Java program that listens on the loopback address, with its settings and its log in `folder`."""

    def __init__(self, folder: Path, port: int | None, main_class: str, class_path: Sequence[str]) -> None:
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.output, self.file = folder / "broker.log", folder / "server.properties"
        self._main_class = main_class
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", os.pathsep.join(class_path)]

    def configure(self, settings: Mapping[str, object]) -> None:
        self.file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def start(self) -> None:
        """Start it, or start it again on the same data, and wait until it listens."""
        if _listens(self.port):
            raise NoBroker(f"{self.address} is already in use")
        with self.output.open("a") as output:
            command = [*self._java, self._main_class, str(self.file)]
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + 120
        while not _listens(self.port):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise NoBroker(f"Kafka did not start:\n{self.output.read_text()[-2000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        """End it as a crash would."""
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Broker(Server):
    """One node, with its data in `folder`. `listeners` adds ports by protocol.

    It is its own controller, unless it `joins` the cluster of one that is. `plugins` are folders of classes.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        listeners: Mapping[str, int] | None = None,
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
        joins: "Broker | None" = None,
        plugins: Sequence[Path] = (),
    ) -> None:
        super().__init__(folder, port, "kafka.Kafka", [f"{jars()}/*", *map(str, plugins)])
        self.cluster: str = (
            joins.cluster if joins else base64.urlsafe_b64encode(uuid.uuid4().bytes)[:22].decode()
        )
        self.controller: int = joins.controller if joins else free_port()
        ports = {"PLAINTEXT": self.port, **(listeners or {})}
        protocols = ",".join(["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ports)])
        ports |= {} if joins else {"CONTROLLER": self.controller}
        self.settings = {
            **SINGLE_NODE,
            **({"process.roles": "broker", "node.id": self.port} if joins else {}),
            "log.dirs": folder / "data",
            "listeners": _addresses(ports),
            "advertised.listeners": _addresses(ports),
            "listener.security.protocol.map": protocols,
            "controller.quorum.bootstrap.servers": f"127.0.0.1:{self.controller}",
            **(properties or {}),
        }
        self.configure(self.settings)
        role = "--no-initial-controllers" if joins else "--standalone"
        tool = ["kafka.tools.StorageTool", "format", role, f"--cluster-id={self.cluster}"]
        command = [*self._java, "-XX:TieredStopAtLevel=1", *tool, "-c", str(self.file), *format_options]
        formatted = subprocess.run(command, capture_output=True, text=True)
        if formatted.returncode:
            raise NoBroker(f"Kafka could not format its storage:\n{formatted.stdout}{formatted.stderr}")

    def behind_proxy(self, outer: int, inner: int) -> None:
        """Before it starts: listen on `inner` too, and send the clients that come that way to `outer`."""
        self.settings["listeners"] = f"{self.settings['listeners']},{_addresses({'PROXY': inner})}"
        for name, more in (
            ("advertised.listeners", _addresses({"PROXY": outer})),
            ("listener.security.protocol.map", "PROXY:PLAINTEXT"),
        ):
            self.settings[name] = f"{self.settings[name]},{more}"
        self.configure(self.settings)

    def only_control(self) -> None:
        """Before it starts: be the cluster's controller, and no broker."""
        self.port, listener = self.controller, _addresses({"CONTROLLER": self.controller})
        self.configure(
            self.settings
            | {"process.roles": "controller", "listeners": listener, "advertised.listeners": listener}
        )


def _addresses(ports: Mapping[str, int]) -> str:
    return ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a single-node Apache Kafka until interrupted.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="kafka-") as folder, Broker(Path(folder), port) as broker:
            print(
                f"Kafka {KAFKA} listens on {broker.address}. Ctrl-C stops it and deletes its data.",
                flush=True,
            )
            broker.process.wait()
            sys.exit(f"Kafka stopped:\n{broker.output.read_text()[-2000:]}")
    except NoBroker as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
