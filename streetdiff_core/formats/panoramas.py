"""Panorama files, with Google's Photo Sphere metadata."""

from ..geometry.sphere import Sphere


def gpano(sphere: Sphere) -> bytes:
    """Google's Photo Sphere XMP. A band is a crop from the middle of the full sphere."""
    full_height = sphere.height if sphere.is_full else sphere.width // 2
    fields = {
        "ProjectionType": "equirectangular",
        "UsePanoramaViewer": "True",
        "FullPanoWidthPixels": sphere.width,
        "FullPanoHeightPixels": full_height,
        "CroppedAreaImageWidthPixels": sphere.width,
        "CroppedAreaImageHeightPixels": sphere.height,
        "CroppedAreaLeftPixels": 0,
        "CroppedAreaTopPixels": (full_height - sphere.height) // 2,
    }
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:GPano="http://ns.google.com/photos/1.0/panorama/">'
        + "".join(f"<GPano:{name}>{value}</GPano:{name}>" for name, value in fields.items())
        + '</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()
