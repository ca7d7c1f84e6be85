// One process of an application. Its database is a server of the test's.
import {
  Body,
  type CanActivate,
  Controller,
  type ExecutionContext,
  Get,
  Injectable,
  Module,
  type OnApplicationShutdown,
  Param,
  ParseIntPipe,
  Put,
  Sse,
  UseGuards,
} from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { Redis } from 'ioredis'
import { map } from 'rxjs'
import { Cached, FreshetCache, FreshetModule, Invalidates, resourceOf } from '../../src/nest/index.js'
import { redisStore } from '../../src/redis/index.js'

const [redisUrl, databaseUrl] = process.argv.slice(2)

@Injectable()
class Products implements OnApplicationShutdown {
  @Cached({ freshFor: '10m' })
  findOne(id: number) {
    return fetch(`${databaseUrl}/${id}`).then((reply) => reply.text())
  }

  @Invalidates({ method: 'findOne', args: (id) => [id] })
  async rename(id: number, name: string) {
    await fetch(`${databaseUrl}/${id}?name=${name}`, { method: 'PUT' })
    return this.findOne(id)
  }

  async onApplicationShutdown() {
    await this.rename(7, 'closed')
  }
}

class StaffOnly implements CanActivate {
  canActivate(context: ExecutionContext) {
    return context.switchToHttp().getRequest().headers.role === 'staff'
  }
}

@Controller()
class ProductsController {
  runs = 0
  constructor(
    private readonly products: Products,
    private readonly cache: FreshetCache,
  ) {}

  @Get('products/:id')
  findOne(@Param('id', ParseIntPipe) id: number) {
    return this.products.findOne(id)
  }

  @Put('products/:id')
  rename(@Param('id', ParseIntPipe) id: number, @Body('name') name: string) {
    return this.products.rename(id, name)
  }

  @Sse('products/:id/live')
  live(@Param('id', ParseIntPipe) id: number) {
    return resourceOf(this.products, 'findOne')
      .value$(id)
      .pipe(map((data) => ({ data })))
  }

  @Get('above/:id')
  @UseGuards(StaffOnly)
  @Cached({ freshFor: '1m' })
  async above(@Param('id', ParseIntPipe) id: number) {
    return [id, ++this.runs]
  }

  @Cached({ freshFor: '1m' })
  @UseGuards(StaffOnly)
  @Get('below/:id')
  async below(@Param('id', ParseIntPipe) id: number) {
    return [id, ++this.runs]
  }

  @Get('lease-waits')
  leaseWaits() {
    return this.cache.stats().resources['Products.findOne'].leaseWaits
  }
}

@Module({
  imports: [FreshetModule.forRootAsync({ useFactory: () => ({ store: redisStore(new Redis(redisUrl)) }) })],
  providers: [Products],
  controllers: [ProductsController],
})
class AppModule {}

async function main() {
  const app = await NestFactory.create(AppModule, { logger: ['warn', 'error'] })
  await app.enableShutdownHooks().listen(0, '127.0.0.1')
  process.send!(await app.getUrl())
}
void main()
