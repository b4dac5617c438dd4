"""The protocol of stock xiaozhi-esp32 devices."""

from talkover.fronts.xiaozhi.call import Admission, XiaozhiCall

__all__ = ["Admission", "XiaozhiCall"]
