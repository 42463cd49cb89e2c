"""The CPU's `Points`."""

from warpwood.points.cpu.build import build, unpack
from warpwood.points.cpu.clouds import nearest_in_clouds
from warpwood.points.cpu.locate import locate
from warpwood.points.cpu.metric import prepare
from warpwood.points.cpu.nearest import nearest
from warpwood.points.cpu.radius import collect, count

__all__ = ["build", "collect", "count", "locate", "nearest", "nearest_in_clouds", "prepare", "unpack"]
