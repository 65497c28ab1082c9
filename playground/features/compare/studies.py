"""Many runs at once: the samples of one lane with their vote, and a sweep."""

from markupsafe import Markup

from playground.features.compare import prompt_file, sampling, sweep_results, sweeping
from playground.ui import controls
from playground.ui.actions import Job, Reveal
from playground.ui.cards import card, heading
from playground.ui.markup import join

JOBS = {"samples": sampling.draw_samples, "sweep": sweeping.run_sweep}
UPLOADS = {prompt_file.UPLOAD: prompt_file.read}
PANELS = {**sampling.PANELS, **prompt_file.PANELS, **sweeping.PANELS, **sweep_results.PANELS}


def layout() -> Markup:
    show = Reveal("sweep", after_job=True)
    sweep = card(
        heading("Sweep", controls.button("Run the sweep", Job("sweep"), show)),
        controls.job_status("sweep"),
        sweeping.layout(),
        sweep_results.layout(),
    )
    return join(sampling.layout(), sweep)
