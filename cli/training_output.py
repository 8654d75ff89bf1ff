"""What `rlgames train` prints at each stage. It imports much, so `--help` never loads it."""

from typing import Any

from rlgames.api.training import Listener
from rlgames.core.progress import duration
from rlgames.experiments.evaluate import Evaluation
from rlgames.games.protocols import HasView
from rlgames.reports.wording import command_line
from rlgames.runs.config import Config
from rlgames.runs.launch import code_words
from rlgames.runs.loop import Run
from rlgames.runs.resume import departures

from .output import describe_settings, out, print_evaluation, program, report_command, say


class Printer(Listener):
    def __init__(self, typed_game: str, is_resumed: bool) -> None:
        super().__init__(out)
        self.typed_game, self.is_resumed = typed_game, is_resumed
        self.run: Run | None = None  # once it is saved

    def starting(self, config: Config) -> None:
        say(
            f"Training {config.agent} on {config.game.title}: preset {config.preset}, "
            f"reward {config.reward.name}, seed {config.run.seed}",
            "bold",
        )
        if not self.is_resumed and (changes := departures(config)):
            out.print(f"Unlike the preset: {describe_settings(changes)}")

    def announce(self, line: str) -> None:
        out.print(line)

    def note(self, line: str) -> None:
        say(line)

    def stopped(self, run: Run) -> None:
        self.run = run
        spent = f"{run.clock.steps:,} steps and {run.clock.episodes:,} episodes"
        if run.steps_now or run.interrupted:
            verb = "Stopped after" if run.interrupted else "Trained for"
            say(f"{verb} {spent} in {duration(run.seconds)}. Saved in {run.path}")
        elif run.confirmed_score is not None:
            say(f"Nothing more to do: {run.path} has reached its goal, in {spent}.")
            say("A harder --until extends it.")
        else:
            say(f"Nothing more to do: {run.path} has spent its budget, in {spent}.")
            say("A larger --steps, --episodes or --minutes extends it.")

    def tested(self, run: Run, evaluation: Evaluation) -> None:
        if goal := evaluation.metrics[0].goal:
            verdict = f"Solved at episode {run.solved_at:,}" if run.solved_at else "Not solved"
            say(f"{verdict} (a mean of {goal.score} over {goal.window} training episodes).")
        say()
        print_evaluation(evaluation)

    def offer_to_continue(self) -> None:
        if self.run:
            say(f"Continue with:\n  {self._command(self.run, 'train', '--resume', self.run.path)}")

    def offer_next_steps(self) -> None:
        run = self.run
        assert run
        say("\nNext:", "bold")
        say(f"  {self._command(run, 'evaluate', run.path)}")
        if isinstance(run.config.game, HasView):
            say(f"  {self._command(run, 'play', run.path)}")
            video = command_line("-o", f"{run.config.game.name}.mp4")
            say(f"  {self._command(run, 'render-video', run.path)} {video}")
        say(f"  {report_command(run.path, [run.config])}")

    def _command(self, run: Run, name: str, *words: Any) -> str:
        return command_line(program(), name, self.typed_game, *words, *code_words([run.config]))
