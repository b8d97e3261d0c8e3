"""An offline agent pays an invoice. The bank accepts, then times out. One payment must exist.

wakelog run contrib/examples/payment.py
wakelog inspect last
wakelog export last --format evidence
wakelog audit --trace last
"""

import asyncio
import uuid
from dataclasses import dataclass

import wakelog


@dataclass
class Invoice:
    number: str
    iban: str
    lines: list[int]  # In cents.


class Bank:
    """A stand-in. It takes every request it gets, and its first answer is lost."""

    def __init__(self) -> None:
        self.payments: list[dict] = []

    async def release(self, reference: str, cents: int) -> dict:
        await asyncio.sleep(0.02)
        self.payments.append({"reference": reference, "cents": cents, "status": "RELEASED"})
        if len(self.payments) == 1:
            raise TimeoutError
        return self.payments[-1]

    async def look_up(self, reference: str) -> dict | None:
        return next((each for each in self.payments if each["reference"] == reference), None)


bank = Bank()


@wakelog.tool(name="ledger.invoice.due", read_only=True)
def invoice_due() -> Invoice:
    return Invoice(f"INV-{uuid.uuid4().int % 10**9}", "DE89370400440532013000", [120_000, 4_950])


@wakelog.step
def total(invoice: Invoice) -> int:
    return wakelog.bind("cents", sum(wakelog.loop("lines", invoice.lines)))


@wakelog.tool(
    name="bank.payment.release",
    version=2,
    capture=["iban", "cents"],
    idempotency_key=lambda reference, **_: reference,
    verify=bank.look_up,
    authority="role:treasurer",
    expects="payment.status == RELEASED",
)
async def release(reference: str, iban: str, cents: int, api_key: str) -> dict:
    return await bank.release(reference, cents)


def paid_once(evidence: list[dict]) -> str:
    """The scorer. It sees only what was recorded, so it can be replayed offline."""
    checks = [each["passed"] for each in evidence if each["event"] == "postcondition"]
    return "pass" if checks and all(checks) else "fail"


@wakelog.agent
async def treasurer() -> None:
    invoice = invoice_due()
    cents = total(invoice)
    wakelog.checkpoint(
        "payment.release",
        sources={"beneficiary_version": "ben_17:v4", "policy_version": "pay_policy:v12"},
        selected={"iban": invoice.iban, "cents": cents},
        reasons={"iban": "names the payee", "cents": "is what is owed"},
    )
    wakelog.decide("release", alternatives=["hold"], escalate_if=["cents > 500000"])
    try:
        payment = await release(invoice.number, invoice.iban, cents, api_key="demo-key")
    except TimeoutError as error:
        print("The bank timed out. Did the money leave?")
        wakelog.recover(error, "VERIFY_BEFORE_RETRY", preserved=["payment.release"])
        # The same call again: Wakelog looks the payment up first, finds it, and does not pay.
        payment = await release(invoice.number, invoice.iban, cents, api_key="demo-key")
    checks = {"released": payment["status"] == "RELEASED", "once": len(bank.payments) == 1}
    wakelog.postcondition("payment", checks, read_back=payment)
    score = wakelog.conclude(
        identifiers={"invoice": invoice.number}, state=payment, scorer=paid_once
    )
    print(f"It did. Payments at the bank: {len(bank.payments)}. Score: {score}.")


if __name__ == "__main__":
    job = wakelog.Job("TRS-PAY-02", goal="Pay the invoice that is due", policy_version="v12")
    with wakelog.run("pay-invoice", job=job, tenant="tenant-17"):
        asyncio.run(treasurer())
