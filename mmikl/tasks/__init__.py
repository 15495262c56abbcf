"""What a task, such as keypoints or boxes, gives the rest of mmikl."""
