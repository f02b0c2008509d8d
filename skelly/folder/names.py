"""What the files and folders of a project are called. See docs/reference/format.md."""

DATABASE = "skelly.db"
TRIALS = "trials"
SWEEPS = ".sweeps"
LAUNCHES = ".launches"
DEFAULTS = "skelly.toml"
SAVED_FRAME = "project.parquet"

TRIAL_FILE = "trial.json"
HEARTBEAT = "heartbeat"
STOP = "stop"
LOG = "log.txt"
BEST_CHECKPOINT = "best.ckpt"
CHECKPOINTS = "checkpoints"
RECORDS = "records"
ARTIFACTS = "artifacts"
MEDIA = "media"
SOURCE = "source"
SET_ASIDE = "replaced"
CORRECTION = r"correction\.(\d+)-[0-9a-f]+\.json"  # A pattern; the number gives their order.
MEDIA_FILE = r"[0-9a-f]{32}\.[a-z0-9]{1,8}"  # A pattern: a hash of the content, then its type.
ALERT = r"alert\.[0-9a-f]{16}-\d+\.json"  # A pattern: a hash of what it says, then a count.
