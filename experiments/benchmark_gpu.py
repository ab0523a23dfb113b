"""Time the fused CUDA kernels against torch on the same GPU and against the CPU.

    python -m experiments.benchmark_gpu [--device cuda:1] [--quick]

It prints Markdown tables for windows of 2048 float32 samples of noise.
"""

import argparse
import time
from functools import partial

import torch

import torchentropy as te

LENGTH = 2048
# Presets, with their channels. The slow ones come last, in case a time limit ends the run.
RESIDENT = {"mhde": 1, "resonance": 1, "diagnosis": 1, "spectrum": 1, "imvmaape": 2}
RESIDENT |= {"hde": 1, "mhpe": 1, "mhse": 1, "upemd-imvmaape": 2}
STREAMED = {"mhde": 1, "resonance": 1, "imvmaape": 2}
# The views and measures that those presets leave out.
PAIRS = [
    (te.Whole(), te.Slope()),
    (te.Whole(), te.FluctuationDispersion()),
    (te.Whole(), te.FuzzyDispersion()),
    (te.Whole(), te.Increment()),
    (te.Whole(), te.Phase()),
    (te.Whole(), te.MultivariateDispersion()),
    (te.Whole(), te.Bubble()),
    (te.Whole(), te.Attention()),
    (te.Whole(), te.PowerSpectral()),
    (te.TimeShift(20), te.Dispersion()),
    (te.BlockVariance(20), te.Permutation()),
    (te.Modes(), te.Permutation()),
]


class Bench:
    def __init__(self, device, quick):
        self.device = device
        self.turns, self.seconds = (1, 0) if quick else (3, 0.2)
        self.host = torch.randn(2**13 if quick else 2**28)
        self.pinned = self.host.pin_memory() if device.type == "cuda" else self.host
        self.resident = self.host.to(device)

    def time(self, call):
        wait = partial(torch.get_device_module(self.device).synchronize, self.device)
        wait()
        start = time.perf_counter()
        call()
        wait()
        return time.perf_counter() - start

    def best_time(self, call):
        call()
        return min(self.time(call) for _ in range(self.turns))

    def windows_per_second(self, function, windows):
        """Grow the batch until four times as many windows would clearly take longer."""
        function(windows[:1])
        count, first = 1, self.time(partial(function, windows[:1]))
        elapsed = first
        while elapsed < max(self.seconds, 2 * first) and count < len(windows):
            count = min(4 * count, len(windows))
            elapsed = self.time(partial(function, windows[:count]))
        if elapsed < 1:
            elapsed = self.best_time(partial(function, windows[:count]))
        return count / elapsed

    def copy_rate(self, source):
        """Bytes a second that arrive on the device."""
        target = torch.empty_like(self.resident)
        return source.nbytes / self.best_time(partial(target.copy_, source, non_blocking=True))

    def resident_rates(self, make, channels, fused):
        """The rates of `make(backend=...)`: fused, with torch on the device, and on the CPU."""
        for backend, samples in (
            (fused, self.resident),
            ("torch", self.resident),
            ("numba", self.host),
        ):
            yield f"{self.windows_per_second(make(backend=backend), cut(samples, channels)):,.0f}"

    def preset_rows(self, fused):
        for name, channels in RESIDENT.items():
            rates = self.resident_rates(partial(te.preset, name), channels, fused)
            yield f"`{name}`", channels, *rates

    def measure_rows(self, fused):
        for view, measure in PAIRS:
            rates = self.resident_rates(partial(te.Extractor, [(view, measure)]), 1, fused)
            yield view.name, measure.name, *rates

    def streamed_rows(self, fused, bus_rate):
        sources = [("pinned", self.pinned, LENGTH), ("pageable", self.host, LENGTH)]
        sources.append(("pinned", self.pinned, LENGTH // 4))
        for name, channels in STREAMED.items():
            for memory, samples, hop in sources:
                windows = cut(samples, channels, hop)
                ours, plain = (
                    partial(te.preset(name, backend=backend).stream, device=self.device)
                    for backend in (fused, "torch")
                )
                seconds = self.best_time(partial(ours, windows))
                rates = len(windows) / seconds, self.windows_per_second(plain, windows)
                share = f"{samples.nbytes / seconds / bus_rate:.0%}"
                yield f"`{name}`", channels, memory, hop, *(f"{x:,.0f}" for x in rates), share


def cut(samples, channels, hop=LENGTH):
    if hop == LENGTH:
        return samples.view(-1, channels, LENGTH)
    return samples.view(channels, -1).unfold(1, LENGTH, hop).transpose(0, 1)


def print_table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--quick", action="store_true", help="tiny batches, to check that it runs")
    args = parser.parse_args(argv)
    is_gpu = args.device.type == "cuda"
    if is_gpu and not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU")
    # A named back end raises where "auto" would quietly time torch twice.
    fused = "cuda" if is_gpu else "numba"
    bench = Bench(args.device, args.quick)
    bus_rate = bench.copy_rate(bench.pinned)
    card = torch.cuda.get_device_name(args.device) if is_gpu else "CPU"
    print(
        f"{card}, torch {torch.__version__}."
        f" Copies: {bench.copy_rate(bench.resident) / 1e9:,.0f} GB/s on the device,"
        f" {bus_rate / 1e9:.1f} GB/s from pinned host memory."
    )
    rates = ["Fused", "torch", f"CPU, {torch.get_num_threads()} threads"]
    title = "Windows a second, already in place:"
    print_table(title, ["Preset", "Channels", *rates], bench.preset_rows(fused))
    title = "Windows of one channel a second, already in place:"
    print_table(title, ["View", "Measure", *rates], bench.measure_rows(fused))
    header = ["Preset", "Channels", "Memory", "Hop", "Fused", "torch", "Fused, share of the bus"]
    print_table("Windows a second, from the host:", header, bench.streamed_rows(fused, bus_rate))


if __name__ == "__main__":
    main()
