from skelly.tracking.ending.crashes import CrashWatch as CrashWatch
