"""Duebell's one logger. Users configure it by this name."""

import logging

log = logging.getLogger("duebell")
