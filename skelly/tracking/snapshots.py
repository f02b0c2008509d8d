from skelly.tracking.rows import is_on_accelerator as is_on_accelerator
