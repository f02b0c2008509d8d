from skelly.tracking.block_launch import start_folder as start_folder
