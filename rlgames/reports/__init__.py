"""What runs and studies have to show: plots, the list of them, and the HTML report."""
