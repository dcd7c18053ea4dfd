import pytest

from tests.support.virtual import World


@pytest.fixture
async def world():
    world = World()
    yield world
    await world.close()
