"""`wakelog ship`"""

import time
from contextlib import closing

import click

import wakelog
from wakelog.plugin import hookimpl


class ShipCommand:
    @hookimpl
    def wakelog_command(self) -> click.Command:
        return ship


@click.command()
@click.option("--follow", is_flag=True, help="Go on until Ctrl-C, through any outage.")
@click.option("--content", is_flag=True, help="Add captured messages, arguments and results.")
@click.option("--cursor", metavar="NAME", help="Default: from the endpoint.")
@click.option(
    "--patience",
    type=click.FloatRange(min=0),
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="Without --follow: how long a request may go on failing.",
)
@click.option("--store", metavar="PATH|URL", help="The journal. Default: .wakelog/traces.sqlite.")
def ship(
    follow: bool, content: bool, cursor: str | None, patience: float, store: str | None
) -> None:
    """Deliver the journal's spans over OTLP, as the OTEL_EXPORTER_OTLP_* variables say.

    Exits with 0 only if all that is final has been delivered.
    """
    from wakelog_plugins.otel.delivery import Undelivered
    from wakelog_plugins.otel.destination import from_variables
    from wakelog_plugins.otel.shipper import POLL_SECONDS, Shipper

    destination = from_variables()
    if not follow:
        wakelog.open_journal(store).close()  # A mistyped path is an error, not a new journal.
    with wakelog.Pipeline(store=store, observers=[]) as pipeline:
        limit = None if follow else patience
        shipper = Shipper(pipeline.store, destination, cursor, limit, with_content=content)
        with closing(shipper.delivery) as delivery:
            if follow:
                return shipper.follow()
            give_up_at = time.monotonic() + patience
            try:
                while not shipper.catch_up() and shipper.remaining():
                    if time.monotonic() > give_up_at:
                        raise Undelivered("another process is shipping there")
                    time.sleep(POLL_SECONDS)
            except Undelivered as error:
                problem = f"{error}; {shipper.remaining():,} events remain"
                raise wakelog.WakelogError(problem, "ShipIncomplete") from None
    spans = f"{delivery.delivered:,} span{'' if delivery.delivered == 1 else 's'}"
    done = f"{spans} delivered to {destination.name}"
    if delivery.rejected:
        raise wakelog.WakelogError(f"{done}, and {delivery.rejected:,} rejected", "SpansRejected")
    return click.echo(f"wakelog: {done}", err=True)
