"""The servers, each tuned as its own users would tune it for one core."""
