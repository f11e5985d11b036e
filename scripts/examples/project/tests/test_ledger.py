import unittest

from inventory.ledger import Ledger


class LedgerTest(unittest.TestCase):
    def test_shipping_lowers_the_stock(self):
        ledger = Ledger({"bolts": 10})
        ledger.ship("bolts", 4)
        self.assertEqual(ledger.stock["bolts"], 6)

    def test_cannot_ship_what_is_not_there(self):
        with self.assertRaises(ValueError):
            Ledger().ship("nuts", 1)

    def test_reorders_at_the_minimum(self):
        ledger = Ledger({"bolts": 5, "nuts": 6})
        ledger.receive("washers", 1)
        self.assertEqual(ledger.to_reorder(5), ["bolts", "washers"])
