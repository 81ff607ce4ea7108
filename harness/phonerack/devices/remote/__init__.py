"""What phones and boards share: a link to a shell, a lease, and storage for our files."""
