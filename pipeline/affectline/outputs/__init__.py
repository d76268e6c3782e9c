"""What a project hands to people and to other tools: its status, checks, report and exports."""
