"""Cron, intervals and calendars. Pure."""
