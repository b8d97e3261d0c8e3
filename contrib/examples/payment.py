"""A small offline agent that pays invoices through a stand-in bank.

Record it, then look at the run:

    wakelog run contrib/examples/payment.py
    wakelog inspect last
"""

import asyncio
from dataclasses import dataclass

import wakelog

APPROVAL_LIMIT_CENTS = 500_000


@dataclass
class Invoice:
    number: str
    iban: str
    lines: list[int]  # In cents.


class AccountClosed(Exception):
    pass


class Bank:
    def __init__(self) -> None:
        self.payments: dict[str, int] = {}

    @wakelog.tool(name="bank.payment.release", version=2, capture=["invoice", "iban", "cents"])
    async def release(self, invoice: str, iban: str, cents: int, api_key: str) -> str:
        await asyncio.sleep(0.02)
        if iban.startswith("GB"):
            raise AccountClosed(f"{iban} was closed")
        self.payments[invoice] = cents
        return f"receipt-{len(self.payments)}"


@wakelog.tool(name="ledger.invoices.due")
def invoices_due() -> list[Invoice]:
    return [
        Invoice("INV-1041", "DE89370400440532013000", [120_000, 4_950]),
        Invoice("INV-1042", "FR1420041010050500013M02606", [980_000]),
        Invoice("INV-1043", "GB29NWBK60161331926819", [31_500]),
    ]


@wakelog.step
def total(invoice: Invoice) -> int:
    return wakelog.bind("cents", sum(wakelog.loop("lines", invoice.lines)))


@wakelog.agent
async def treasurer(bank: Bank) -> None:
    for invoice in invoices_due():
        cents = total(invoice)
        if wakelog.branch("over_limit", cents > APPROVAL_LIMIT_CENTS):
            print(f"{invoice.number}: held for approval")
            continue
        try:
            receipt = await bank.release(invoice.number, invoice.iban, cents, api_key="demo-key")
        except AccountClosed:
            print(f"{invoice.number}: the account is closed")
        else:
            print(f"{invoice.number}: paid, {receipt}")


if __name__ == "__main__":
    with wakelog.run("pay-invoices"):
        asyncio.run(treasurer(Bank()))
