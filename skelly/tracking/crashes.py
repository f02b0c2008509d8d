from skelly.tracking.ending.crashes import CrashWatch as CrashWatch
from skelly.tracking.runtime import note_failing_exit as note_failing_exit
