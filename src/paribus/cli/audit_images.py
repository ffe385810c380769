"""`paribus audit embed`: the embeddings of a table's images, kept in a file."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from paribus.cli import auditing, options
from paribus.cli.options import option

app = typer.Typer()


@app.command("embed")
def embed(
    data: options.Data,
    images: Annotated[str, option("The names of the image files.")],
    output: Annotated[Path, option("The .npz file to write.", "FILE")],
    image_root: auditing.ImageRoot = None,
    backbone: auditing.Backbone = None,
    image_size: auditing.ImageSize = None,
    window: auditing.Window = None,
    cache: auditing.Cache = None,
    batch_size: Annotated[int | None, option("Images that are embedded together.", "N")] = None,
    device: auditing.Device = None,
    n_jobs: options.Jobs = None,
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Embed a table's images once, for other commands to take as --embeddings.

    Images that cannot be read are listed by row.
    """
    from paribus.audit.images import embed_images
    from paribus.audit.images.embeddings import check_ending

    check_ending(output)
    options.check_outputs([output, report], [data])
    embedded = embed_images(
        data,
        images=images,
        image_root=image_root,
        backbone=backbone,
        image_size=image_size,
        window=auditing.window_of(window),
        cache=cache,
        batch_size=batch_size,
        device=device,
        n_jobs=n_jobs,
    )
    embedded.write(output)
    options.emit(embedded, report, json)
