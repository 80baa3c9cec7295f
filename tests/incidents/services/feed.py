"""An asyncio service: feed.py PORT. A request is a line. The reply says when it began and ended.

  latest COUNT  encodes a few posts
  digest MS     computes for that long, without yielding to the loop
  retry MS      calls time.sleep() where it should have awaited
"""

import asyncio
import json
import sys
import time

POSTS = [{"id": number, "text": f"post {number}"} for number in range(200)]


async def latest_posts(count):
    await asyncio.sleep(0)
    json.dumps(POSTS[:count])


async def build_digest(ms):
    end = time.monotonic() + ms / 1000
    while time.monotonic() < end:
        sorted(json.loads(json.dumps(POSTS)), key=lambda post: post["text"])


async def retry_delivery(ms):
    time.sleep(ms / 1000)


COMMANDS = {"latest": latest_posts, "digest": build_digest, "retry": retry_delivery}


async def serve(reader, writer):
    async for line in reader:
        command, number = line.decode().split()
        start = time.time()
        await COMMANDS[command](int(number))
        writer.write(b"%f %f\n" % (start, time.time()))
        await writer.drain()
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


asyncio.run(main())
