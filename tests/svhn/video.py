"""Writes videos for the tests."""

import av


def write_video(path, pictures, rate=10, rotation=0, codec="mpeg4"):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, bit_rate=5_000_000)
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        if rotation:
            stream.set_display_rotation(rotation)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return path
