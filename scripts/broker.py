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
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stream-perc-broker" / KAFKA
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA}</version>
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


def jars() -> Path:
    """The folder of Kafka's jars, which are downloaded on first use."""
    if not shutil.which("java"):
        raise NoBroker("Kafka needs Java 17 or later, and `java` is not on the PATH")
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / "jars").exists():
            _download()
    return CACHE / "jars"


def _download() -> None:
    if not shutil.which("mvn"):
        raise NoBroker("Kafka's jars are fetched with Maven, and `mvn` is not on the PATH")
    print(f"Downloading Apache Kafka {KAFKA} into {CACHE}", file=sys.stderr)
    (CACHE / "pom.xml").write_text(POM)
    command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=partial"]
    maven = subprocess.run(command, cwd=CACHE, capture_output=True, text=True)
    if maven.returncode:
        raise NoBroker(f"Maven could not fetch Kafka:\n{maven.stdout[-2000:]}{maven.stderr[-2000:]}")
    (CACHE / "partial").rename(CACHE / "jars")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _listens(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


class Broker:
    """One node on the loopback address, with its data in `folder`. `listeners` adds ports by protocol.

    It is its own controller, unless it `joins` the cluster of one that is. `plugins` are folders of classes.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        listeners: Mapping[str, int] | None = None,
        properties: Mapping[str, str] | None = None,
        format_options: Sequence[str] = (),
        joins: "Broker | None" = None,
        plugins: Sequence[Path] = (),
    ) -> None:
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.output = folder / "broker.log"
        self._file = folder / "server.properties"
        class_path = os.pathsep.join([f"{jars()}/*", *map(str, plugins)])
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", class_path]
        self.cluster: str = (
            joins.cluster if joins else base64.urlsafe_b64encode(uuid.uuid4().bytes)[:22].decode()
        )
        self.controller: int = joins.controller if joins else free_port()
        ports = {"PLAINTEXT": self.port, **(listeners or {})}
        protocols = ",".join(["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ports)])
        ports |= {} if joins else {"CONTROLLER": self.controller}
        addresses = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
        settings = {
            **SINGLE_NODE,
            **({"process.roles": "broker", "node.id": self.port} if joins else {}),
            "log.dirs": folder / "data",
            "listeners": addresses,
            "advertised.listeners": addresses,
            "listener.security.protocol.map": protocols,
            "controller.quorum.bootstrap.servers": f"127.0.0.1:{self.controller}",
            **(properties or {}),
        }
        self._file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        role = "--no-initial-controllers" if joins else "--standalone"
        tool = ["kafka.tools.StorageTool", "format", role, f"--cluster-id={self.cluster}"]
        command = [*self._java, "-XX:TieredStopAtLevel=1", *tool, "-c", str(self._file), *format_options]
        formatted = subprocess.run(command, capture_output=True, text=True)
        if formatted.returncode:
            raise NoBroker(f"Kafka could not format its storage:\n{formatted.stdout}{formatted.stderr}")

    def start(self) -> None:
        """Start the node, or start it again on the same data, and wait until it listens."""
        if _listens(self.port):
            raise NoBroker(f"{self.address} is already in use")
        with self.output.open("a") as output:
            command = [*self._java, "kafka.Kafka", str(self._file)]
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + 120
        while not _listens(self.port):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise NoBroker(f"Kafka did not start:\n{self.output.read_text()[-2000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        """End the node as a crash would."""
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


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
