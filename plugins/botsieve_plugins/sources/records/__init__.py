"""What Argus and NetFlow share: their records are parts of connections, which have to be joined."""
