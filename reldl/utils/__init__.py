"""What every package may use: errors, times, files, processes, compiled loops and the parts of views."""
