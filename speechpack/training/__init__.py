"""From a bundle to a training loop, with numpy alone."""
