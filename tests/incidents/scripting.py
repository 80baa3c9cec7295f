"""A service under PHP-FPM and one each in Perl and Ruby, as Debian ships them."""

from harness import fastcgi
from harness.fpm import fpm_server
from incidents.parts import SOURCES, Incident, LineService, Service, Truth, behind, python

CART = SOURCES / "cart.php"


class Cart(Service):
    name = "invoices"
    idle = r"^(?!.*php_execute_script).*\b(accept|read|poll|epoll_wait)\b"
    shift = 1

    def start(self):
        self.port = fpm_server(self.cgroup, self.host.folder(self.name), 4)
        load = (*python(fastcgi.__file__), self.port, 20, CART, "do=view&session=steady")
        self.host.spawn(self.host.clients, *load)

    def view_during_export(self, seconds):
        with fastcgi.Connection(self.port) as holder, fastcgi.Connection(self.port) as victim:
            export = holder.send(CART, f"do=export&session=alice&ms={round(seconds * 1000)}")
            _, root = next(export).split()
            pid, start, end = victim.get(CART, "do=view&session=alice").split()
            list(export)
        return Truth(int(pid), float(start), float(end), int(root))

    incidents = (
        Incident(
            "PHP session lock",
            view_during_export,
            "lock",
            "open_cart",
            "session",
            culprit="render_invoices",
        ),
    )


class Tickets(LineService):
    name = "tickets"
    idle = r"\b(next_request|\w*pthread_\w*join\w*)\b"
    shift = 1
    incidents = (
        Incident(
            "Perl lock",
            behind("refund", "seat"),
            "lock",
            "find_seat",
            "Perl lock",
            culprit="ask_the_bank",
        ),
    )

    def start(self):
        self.listen(["/usr/bin/perl", SOURCES / "tickets.pl"])
        self.host.load(self.port, 20, "reconnect", "seat 0")


class Rooms(LineService):
    name = "rooms"
    idle = r"\b(next_request|next_client)\b"
    shift = 1
    incidents = (
        Incident(
            "Ruby Mutex",
            behind("block", "room"),
            "lock",
            "find_room",
            "Mutex",
            culprit="ask_the_hotel",
        ),
    )

    def start(self):
        self.listen(["/usr/bin/ruby", "--disable-gems", SOURCES / "rooms.rb"])
        self.host.load(self.port, 20, "reconnect", "room 0")
