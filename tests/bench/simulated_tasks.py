"""What a simulated node reports of an allocation, member for member as an agent does."""
import datetime
import time

EMPTY_EVENT = {
    "Signal": 0, "Details": {}, "Message": "", "ExitCode": 0, "DiskLimit": 0, "FailsTask": False,
    "KillError": "", "KillReason": "", "SetupError": "", "StartDelay": 0, "TaskSignal": "",
    "VaultError": "", "DriverError": "", "KillTimeout": 0, "DownloadError": "", "DriverMessage": "",
    "FailedSibling": "", "GenericSource": "", "RestartReason": "", "ValidationError": "",
    "TaskSignalReason": ""}
STARTING = [
    {"Type": "Received", "DisplayMessage": "Task received by client"},
    {"Type": "Task Setup", "DisplayMessage": "Building Task Directory",
     "Message": "Building Task Directory", "Details": {"message": "Building Task Directory"}},
    {"Type": "Started", "DisplayMessage": "Task started by client"}]
STOPPING = [
    {"Type": "Killing", "DisplayMessage": "Sent interrupt. Waiting 5s before force killing",
     "KillTimeout": 5_000_000_000, "Details": {"kill_timeout": "5s"}},
    {"Type": "Terminated", "DisplayMessage": "Exit Code: 130, Signal: 2", "Signal": 2,
     "ExitCode": 130, "Details": {"signal": "2", "exit_code": "130", "oom_killed": "false"}},
    {"Type": "Killed", "DisplayMessage": "Task successfully killed"}]
EXITING = [{"Type": "Terminated", "DisplayMessage": "Exit Code: 0",
            "Details": {"signal": "0", "exit_code": "0", "oom_killed": "false"}}]
NETWORK = {"DNS": None, "Address": "", "AddressIPv6": "", "InterfaceName": ""}


def now():
    return datetime.datetime.utcnow().isoformat() + "Z"


def phase_of(update):
    return ("complete" if update["ClientStatus"] == "complete"
            else "healthy" if update["DeploymentStatus"] else "running")


class Allocation:
    """Starts at once. When the server has heard that, it is healthy; in a batch job, complete."""

    def __init__(self, record):
        job = record["Job"]
        group, = (each for each in job["TaskGroups"] if each["Name"] == record["TaskGroup"])
        self.id, self.is_batch = record["ID"], job["Type"] == "batch"
        self.tasks = [each["Name"] for each in group["Tasks"]]
        self.events, self.started_at, self.finished_at, self.health = [], now(), None, None
        self.phase, self.heard = "running", None
        self.add_events(STARTING)

    def add_events(self, events):
        self.events += [(time.time_ns() + place, each) for place, each in enumerate(events)]

    def stop(self, events=STOPPING):
        if self.phase != "complete":
            self.phase, self.finished_at = "complete", now()
            self.add_events(events)

    def has_news(self):
        return self.heard != self.phase

    def note_heard(self, update):
        """Gives the phase that the update told of."""
        self.heard = phase_of(update)
        if self.phase == "running" and self.is_batch:
            self.stop(EXITING)
        elif self.phase == "running":
            self.phase, self.health = "healthy", {"Healthy": True, "Timestamp": now()}
        return self.heard

    def update(self):
        is_complete = self.phase == "complete"
        state = {"State": "dead" if is_complete else "running", "Failed": False, "Paused": "",
                 "Restarts": 0, "StartedAt": self.started_at, "FinishedAt": self.finished_at,
                 "LastRestart": None,
                 "Events": [{**EMPTY_EVENT, **each, "Time": at} for at, each in self.events]}
        return {
            "ID": self.id, "ClientStatus": "complete" if is_complete else "running",
            "ClientDescription": "All tasks have completed" if is_complete else "Tasks are running",
            "DeploymentStatus": self.health, "Prepared": True, "NetworkStatus": NETWORK,
            "Services": [], "TaskStates": dict.fromkeys(self.tasks, state)}
