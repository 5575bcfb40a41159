"""What the engines that speak HTTP share. Only `client` loads the HTTP library, so import it in `connect`."""
