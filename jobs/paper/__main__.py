"""Run the paper's experiments and draw its figures: python -m jobs.paper --help."""

import shutil
from pathlib import Path

import click

import raycert
from jobs.paper import claims, figures
from jobs.paper.measurements import Votes, cells_of, compare_methods
from raycert.sweep.reader import read_sweep
from raycert.training.checkpoints import train

HERE = Path(__file__).parent
DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
# Where the sweeps look for a file, and where it lies in the folder of third-party data.
RESNET20_FILES = {
    "data/cifar10_test_first1000.npz": "cifar10_test_first1000.npz",
    "checkpoints/resnet20_noise_0.25.pth.tar": "models/resnet20_noise_0.25.pth.tar",
}
Folder = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.option(
    "--data",
    type=Folder,
    envvar="RAYCERT_TEST_DATA",
    show_envvar=True,
    help="Third-party data. Without it MNIST is downloaded and the ResNet-20 is left out.",
)
@click.option("--output", type=Folder, default=HERE / "runs", help="Receives figures and tables.")
@click.option("--full", is_flag=True, help="Run the full-size CIFAR-10 sweeps, which need GPUs.")
@click.option("--inline", is_flag=True, help="Run in this process, without Ray.")
def main(data: Path | None, output: Path, full: bool, inline: bool) -> None:
    """Prepare the data, train, certify and draw. The same command again resumes."""
    try:
        if full:
            figure3, figure2 = (_run(f"figure{n}-cifar10-full", inline) for n in (3, 2))
        else:
            has_resnet20 = _prepare(data)
            figure3, figure2 = _run("figure3-fashion", inline), _run("figure2-mnist", inline)
            figure3 += _run("figure3-resnet20", inline) if has_resnet20 else []
    except raycert.RaycertError as error:
        raise click.ClickException(str(error)) from error
    click.echo(present(figure3, figure2, output))


def present(figure3: list[Votes], figure2: list[Votes], output: Path) -> str:
    """Write the figures and the tables, and return the tables."""
    gaussians = [cell for cell in figure2 + figure3 if cell.measure == "gaussian"]
    # The paper compares methods on CIFAR-10, which has the most dimensions where it is present.
    compared = max(gaussians, key=lambda cell: cell.d)
    methods = compare_methods(compared)
    balls = [cell for cell in figure2 if cell.measure == "uniform_l2"]
    output.mkdir(parents=True, exist_ok=True)
    figures.figure3(figure3, output / "paper-figure3.png")
    figures.figure2(balls, compared, methods, output / "paper-figure2.png")
    tables = claims.tables(figure3, balls, compared, methods)
    (output / "paper-tables.md").write_text(tables, encoding="utf-8")
    return f"{tables}\nFigures and tables: {output}"


def _prepare(data: Path | None) -> bool:
    """Copy what is at hand to where the sweeps look, and tell whether the ResNet-20 can run."""
    sources = {"data/fashion-mnist": DEBIAN_FASHION_MNIST}
    if data:
        sources |= {
            to: data / name for to, name in {**RESNET20_FILES, "data/mnist": "mnist"}.items()
        }
    for to, source in sources.items():
        for file in filter(Path.is_file, [source, *source.glob("*")]):
            target = HERE / to / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    has_resnet20 = all((HERE / name).exists() for name in RESNET20_FILES)
    if not has_resnet20:
        click.echo("Leaving out figure3-resnet20.yaml: give its two files with --data.", err=True)
    return has_resnet20


def _run(name: str, inline: bool) -> list[Votes]:
    file = HERE / f"{name}.yaml"
    click.echo(f"== {file.name}", err=True)
    for path in train(read_sweep(file, may_be_absent=lambda key, _: key == "weights")):
        click.echo(f"Wrote {path}", err=True)
    run = raycert.submit(file, inline=inline)
    if not run.complete:
        raise click.ClickException(f"{file.name} is incomplete: see 'raycert status {run.uri}'")
    return cells_of(run)


if __name__ == "__main__":
    main()
