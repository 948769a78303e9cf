"""What the dashboard shows of the recent past, kept in bounded memory."""
