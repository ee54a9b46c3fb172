"""What every HTML page shares: users' text is escaped, and `head.html` forbids the network."""

import jinja2


def page_template(package: str, name: str) -> jinja2.Template:
    """One of the package's templates, which may include those of this one."""
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(one) for one in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template(name)
