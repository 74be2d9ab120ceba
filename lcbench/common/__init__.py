"""What every package needs: errors, files, the terminal and seeded draws."""
