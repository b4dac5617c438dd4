"""The protocol of stock xiaozhi-esp32 devices."""

from talkover.fronts.xiaozhi.call import REVOKED, Admission, XiaozhiCall

__all__ = ["REVOKED", "Admission", "XiaozhiCall"]
