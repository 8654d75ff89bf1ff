"""The scenes of a window, through which one can go back as well as forward."""

from collections import deque
from collections.abc import Iterator

from rlgames.drawing.view import Controls, Scene
from rlgames.media.scenes import END_SECONDS, Playback

KEPT_BYTES, SCENE_BYTES = 400_000_000, 4000


class Timeline:
    """It keeps the scenes that were shown, so no game has to be cloned or undone."""

    def __init__(self, playback: Playback) -> None:
        self.playback, self.source = playback, self._source(playback)
        first = next(self.source)
        width, height = playback.view.size
        picture = 4 * width * height * first.state.dtype.hasobject  # as an external game keeps
        each = SCENE_BYTES + first.frames.nbytes + first.state.nbytes + picture
        self.scenes = deque([first], max(2, KEPT_BYTES // each))
        self.behind = 0  # scenes between the one shown and the newest

    @property
    def scene(self) -> Scene:
        return self.scenes[-1 - self.behind]

    def advance(self, play_on: bool = True) -> bool:
        """To the next scene, if there is one."""
        if self.behind:
            self.behind -= 1
        elif play_on and (scene := next(self.source, None)):
            self.scenes.append(scene)
        else:
            return False
        return True

    def step_forward(self, play_on: bool) -> None:
        place = _place(self.scene)
        while _place(self.scene) == place and self.advance(play_on):
            pass

    def step_back(self) -> None:
        """To the start of this step, or from there to the start of the one before."""
        self.behind = min(self.behind + 1, len(self.scenes) - 1)
        self._rewind(2)

    def to_start(self) -> None:
        self._rewind(1)

    def to_end(self, play_on: bool) -> None:
        while not self.scene.over and self.advance(play_on):
            pass

    def _rewind(self, depth: int) -> None:
        """To the first scene of the episode, or at depth 2, of the step."""
        place = _place(self.scene)[:depth]
        while self.behind < len(self.scenes) - 1:
            if _place(self.scenes[-2 - self.behind])[:depth] != place:
                return
            self.behind += 1

    @staticmethod
    def _source(playback: Playback) -> Iterator[Scene]:
        while True:
            for scene in playback.episode():
                yield scene
            if playback.is_replay:
                return
            yield from [scene] * round(END_SECONDS * playback.view.fps)
            if isinstance(playback.named.player, Controls):
                playback.named.player.reset()


def _place(scene: Scene) -> tuple[int, int]:
    return scene.episode, scene.step
