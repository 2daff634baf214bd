"""What has to be guessed about logs of earlier releases. Frozen: new logs state these facts."""
