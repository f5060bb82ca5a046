"""Which columns and links carry later knowledge, and the inputs that are left without them."""

from reldl.task.audit.report import audit_frame

__all__ = ["audit_frame"]
