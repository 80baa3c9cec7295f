"""A slow dependency: upstream.py PORT. It answers the line MS after that long, with its tid."""

import asyncio
import sys
import threading


async def serve(reader, writer):
    async for line in reader:
        await asyncio.sleep(int(line) / 1000)
        writer.write(b"%d\n" % threading.get_native_id())
        await writer.drain()
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


asyncio.run(main())
